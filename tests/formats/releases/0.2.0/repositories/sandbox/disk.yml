refs:
  refs/heads/main: dacceee728a4a2796751cb14409f9e73ac05ed44
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566884.1358716 inf
    1799566884.1358716 1799566884.18129
    1799566884.227265 inf
    1799566884.227265 1799566884.2970037
