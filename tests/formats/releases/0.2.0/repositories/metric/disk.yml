refs:
  refs/heads/main: 85c4185afaf732d07474a0fe29dfe6b9b672699b
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566883.3594446 inf
    1799566883.3594446 1799566883.389309
    1799566883.5412793 inf
    1799566883.5412793 1799566883.5638537
