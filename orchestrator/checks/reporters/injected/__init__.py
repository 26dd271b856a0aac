"""Code that runs inside the project's test runner. It must support Python 3.8 and Node 18, and has no dependencies."""
