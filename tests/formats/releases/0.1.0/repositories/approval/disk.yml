refs:
  refs/heads/main: 1cba70de0296e4ac0427aba4a6f0c99be8cdad07
  refs/orchestrator/validate/rejected-f2e33a71: f2e33a7137cbd168f15a8f1d3d651f28e6a71dd3
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "10:14"}'
