refs:
  refs/heads/main: 49ded9c2fc21bfed2599fdb5c751742d4630168d
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566882.5841594 inf
    1799566882.5841594 1799566882.6114814
