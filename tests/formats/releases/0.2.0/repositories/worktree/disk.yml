refs:
  refs/heads/main: e7d15a28a2e6f43df66fd1e60eacf83cf463aac5
  refs/heads/orchestrator/validate: 50e3b54ac3468f9255abec4c15645d0a105b99df
worktrees:
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/validate': orchestrator/validate
executable: []
files:
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/unfinished-worktrees/lock': ''
  '@ROOT@/.git/worktrees/validate/orchestrator/generated.json': '{}'
  '@ROOT@/.git/worktrees/validate/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/worktrees/validate/orchestrator/set-up': ''
  '@ROOT@/.git/worktrees/validate/orchestrator/turn-times/validate': |
    1799566878.1049407 inf
    1799566878.1049407 1799566878.1683068
    1799566878.2495947 inf
    1799566878.2495947 1799566878.2712848
    1799566879.2697248 inf
    1799566879.2697248 1799566879.2833982
