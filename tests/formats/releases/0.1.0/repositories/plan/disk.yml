refs:
  refs/heads/main: 9fc83cd91cc71d19112ec90adbaa35e8f7fbf053
  refs/heads/orchestrator/mend.killed: 27e4beb20ebdff5b5e873619ffdba2b92cd3af72
  refs/heads/orchestrator/mend.stuck: 81089649ac0fb1af6230fb2beb14ece47b17fecc
  refs/heads/orchestrator/plan-mend: afc2638e59e4a07f73b35337cd848919c56f21bc
worktrees:
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/mend.killed': orchestrator/mend.killed
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/mend.stuck': orchestrator/mend.stuck
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/plan-mend': orchestrator/plan-mend
executable: []
files:
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/mend.killed/bugs-killed': |
    two
  '@ROOT@/.git/orchestrator/lock': '{"loop": "plan", "pid": @PID@, "started": "10:14"}'
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/children': |
    @MARK@
    @PID@ 1798280055.8616223
    @PID@ 1798280055.911286
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/journal/mend.killed.died': ''
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/journal/mend.killed.json': '{"format": 1, "iteration": 1, "before": {"head": "27e4beb20ebdff5b5e873619ffdba2b92cd3af72", "branch": "orchestrator/mend.killed", "taken": 1798280055.864907}, "began": 1798280055.9000852}'
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/lock': '{"loop": "mend.killed", "pid": @PID@, "started": "10:14"}'
  '@ROOT@/.git/worktrees/mend.stuck/orchestrator/lock': '{"loop": "mend.stuck", "pid": @PID@, "started": "10:14"}'
  '@ROOT@/.git/worktrees/plan-mend/orchestrator/children': |
    @MARK@
  '@ROOT@/.git/worktrees/plan-mend/orchestrator/journal/plan-mend.died': ''
  '@ROOT@/.git/worktrees/plan-mend/orchestrator/lock': '{"loop": "plan-mend", "pid": @PID@, "started": "10:14"}'
