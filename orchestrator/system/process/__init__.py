"""Child processes: running them with a timeout, and terminating all of their descendants."""
