"""Git wrappers: the command, a repository, its work tree and its remotes."""
