refs:
  refs/heads/main: 27391f19400499188d18c97c59ee812f23517acd
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/lock': '{"loop": "pipeline", "pid": @PID@, "started": "10:14"}'
