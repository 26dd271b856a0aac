refs:
  refs/heads/main: fade66b873d4defde563939ae9578ff91b74ca9a
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566875.7051451 inf
    1799566875.7051451 1799566875.7552407
    1799566875.809293 inf
    1799566875.809293 1799566875.8372242
