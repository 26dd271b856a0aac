"""One front end for each language. Each exports `LANGUAGE`, and is imported only when a file needs it."""
