refs:
  refs/heads/main: da9dca0ec1cd374601db97100ba4cb216a23198c
  refs/orchestrator/validate/rejected-aff5c900: aff5c9005f81c74ad588492af8fc04fed58c8c2e
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566881.0929883 inf
    1799566881.0929883 1799566881.120264
