refs:
  refs/heads/main: f4ce746f6a9742fe7d52a645594950b6eb311727
  refs/heads/orchestrator/validate: c1426d01d42102dcfb9f9b7754173478d1c3168b
worktrees:
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/validate': orchestrator/validate
executable: []
files:
  '@ROOT@/.git/worktrees/validate/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "10:14"}'
  '@ROOT@/.git/worktrees/validate/orchestrator/set-up': ''
  '@ROOT@/.git/worktrees/validate/orchestrator/setup.log': ''
