refs:
  refs/heads/main: 937888059bc33001b7eb02ef608fa26f2a86d612
  refs/heads/orchestrator/mend.killed: 7c9e416955fc32530045c1940b95d4fd199bc4c3
  refs/heads/orchestrator/mend.stuck: 006f86aa7f35db9ba493a1a263be05e88b117b39
  refs/heads/orchestrator/plan-mend: 70935f07cf323d2721a94032da72fcb551d3c8a2
worktrees:
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/mend.killed': orchestrator/mend.killed
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/mend.stuck': orchestrator/mend.stuck
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/plan-mend': orchestrator/plan-mend
executable: []
files:
  '@HOME@/.local/state/orchestrator/worktrees/repo-@HASH_OF_GIT_DIR@/mend.killed/bugs-killed': |
    two
  '@ROOT@/.git/orchestrator/git-settings/config': "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tlogallrefupdates = true\n"
  '@ROOT@/.git/orchestrator/git-settings/info/exclude': |
    # git ls-files --others --exclude-from=.git/info/exclude
    # Lines that start with '#' are comments.
    # For a project mostly in C, the following would be a good set of
    # exclude patterns (uncomment them if you want to use them):
    # *.[oa]
    # *~
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "plan", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/unfinished-worktrees/lock': ''
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/children': |
    @MARK@
    @PID@ 1799566880.056641
    @PID@ 1799566880.0906148
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/generated.json': '{}'
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/journal/mend.killed.alive': ''
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/journal/mend.killed.died': ''
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/journal/mend.killed.json': '{"format": 1, "iteration": 1, "before": {"head": "7c9e416955fc32530045c1940b95d4fd199bc4c3", "branch": "orchestrator/mend.killed", "taken": 1799566880.060722}, "began": 1799566880.079729}'
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/lock': '{"loop": "mend.killed", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/worktrees/mend.killed/orchestrator/turn-times/mend.killed': |
    1799566880.0699131 inf
  '@ROOT@/.git/worktrees/mend.stuck/orchestrator/generated.json': '{}'
  '@ROOT@/.git/worktrees/mend.stuck/orchestrator/lock': '{"loop": "mend.stuck", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/worktrees/mend.stuck/orchestrator/turn-times/mend.stuck': |
    1799566879.9843745 inf
    1799566879.9843745 1799566880.0086582
  '@ROOT@/.git/worktrees/plan-mend/orchestrator/children': |
    @MARK@
  '@ROOT@/.git/worktrees/plan-mend/orchestrator/journal/plan-mend.alive': ''
  '@ROOT@/.git/worktrees/plan-mend/orchestrator/journal/plan-mend.died': ''
  '@ROOT@/.git/worktrees/plan-mend/orchestrator/lock': '{"loop": "plan-mend", "pid": @PID@, "started": "07:41"}'
