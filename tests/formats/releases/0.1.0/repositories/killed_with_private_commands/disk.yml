refs:
  refs/heads/main: 452bb24e96d4d2dedda6d958ce8efbf212b7300d
worktrees: {}
executable: []
files:
  '@ROOT@/bugs': |
    three
  '@ROOT@/.git/orchestrator/children': |
    @MARK@
    @PID@ 1798280052.0652876
    @PID@ 1798280052.1296275
    @PID@ 1798280052.1533778
    @PID@ 1798280052.2167072
  '@ROOT@/.git/orchestrator/journal/validate.died': ''
  '@ROOT@/.git/orchestrator/journal/validate.json': '{"format": 1, "iteration": 2, "before": {"head": "452bb24e96d4d2dedda6d958ce8efbf212b7300d", "branch": "main", "taken": 1798280052.1693342}, "began": 1798280052.206926}'
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "10:14"}'
  '@ROOT@/.git/orchestrator/private/110bc8129ec3718ce71761c7e13eb8690ce4efb6af5f404acd37ec4e8309354e': touch "$HOME/hidden-check-ran"; test ! -s bugs
  '@ROOT@/.git/orchestrator/private/fe98efcf8c2dbd67e208d7a17df2fcbd72a84d103f4f47948edbde0382a54285': cat > "$HOME/notified"
