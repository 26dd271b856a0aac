refs:
  refs/heads/main: c42d7cf60a21526c9610e9969d17bde69c18ebc1
worktrees: {}
executable: []
files:
  '@ROOT@/bugs': |
    three
  '@ROOT@/.git/orchestrator/children': |
    @MARK@
    @PID@ 1799566877.229835
    @PID@ 1799566877.339309
    @PID@ 1799566877.396342
    @PID@ 1799566877.4376936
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
  '@ROOT@/.git/orchestrator/journal/validate.alive': ''
  '@ROOT@/.git/orchestrator/journal/validate.died': ''
  '@ROOT@/.git/orchestrator/journal/validate.json': '{"format": 1, "iteration": 2, "before": {"head": "c42d7cf60a21526c9610e9969d17bde69c18ebc1", "branch": "main", "taken": 1799566877.4101186}, "began": 1799566877.4310758}'
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566877.2928698 inf
    1799566877.2928698 1799566877.3535352
    1799566877.4237397 inf
  ? '@HOME@/.local/state/orchestrator/private/repo-@HASH_OF_GIT_DIR@/110bc8129ec3718ce71761c7e13eb8690ce4efb6af5f404acd37ec4e8309354e'
  : touch "$HOME/hidden-check-ran"; test ! -s bugs
  ? '@HOME@/.local/state/orchestrator/private/repo-@HASH_OF_GIT_DIR@/fe98efcf8c2dbd67e208d7a17df2fcbd72a84d103f4f47948edbde0382a54285'
  : cat > "$HOME/notified"
