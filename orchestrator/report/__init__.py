"""The report of all loops in a repository, built from committed data only."""
