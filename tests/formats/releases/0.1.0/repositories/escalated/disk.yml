refs:
  refs/heads/main: 6467d1b0de34446262024f505e5ce87d7c32de0a
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "10:14"}'
