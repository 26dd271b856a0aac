"""The checkout that an agent works in: who owns each file, what may be committed, and backups."""
