"""Protect what an agent can destroy without `git status` showing it. `backup.WorkspaceBackup` is the entry point."""
