refs:
  refs/heads/main: 69df3e921dfeef46c0f3a9404ba1e03ec36e0d50
  refs/heads/validate: 742a478571dad0453be3cecff0237c175e1e0d5b
  refs/orchestrator/records/validate-e9600895: 4d9c3e980318bdc156dfe072187eb3cd3c346cf0
  refs/remotes/origin/validate: 742a478571dad0453be3cecff0237c175e1e0d5b
worktrees: {}
executable: []
files:
  '@ROOT@/.git/orchestrator/finishing/validate-e9600895/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566884.8530111 inf
    1799566884.8530111 1799566884.8773181
    1799566884.966035 inf
    1799566884.966035 1799566884.979071
