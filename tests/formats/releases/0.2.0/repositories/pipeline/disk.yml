refs:
  refs/heads/main: 69799a0e402a529ec3aa24991fbf640c48b5a0c9
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "pipeline", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/p0': |
    1799566880.6217005 inf
    1799566880.6217005 1799566880.6497521
