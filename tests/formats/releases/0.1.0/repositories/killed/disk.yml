refs:
  refs/heads/main: 6c9536d8ab7df1ad08351581040e51371e7a80a8
  refs/orchestrator/validate/armed-227deb83: 227deb832e9c221a3b750056b285a4f2932cd1ca
  refs/orchestrator/validate/before-1-86d423fc: 86d423fce224bc423de5c01a9f5a5360ee4caa8a
  refs/orchestrator/validate/before-2-1305b0da: 1305b0dac86c8691b4e4d056779561ba342e0bea
worktrees: {}
executable: []
files:
  '@ROOT@/bugs': |
    three
  '@ROOT@/notes': |
    Not committed.
  '@ROOT@/.git/orchestrator/children': |
    @MARK@
    @PID@ 1798280051.1564598
    @PID@ 1798280051.36553
    @PID@ 1798280051.3840976
    @PID@ 1798280051.4634533
  '@ROOT@/.git/orchestrator/journal/validate.died': ''
  '@ROOT@/.git/orchestrator/journal/validate.json': '{"format": 1, "iteration": 2, "before": {"head": "6c9536d8ab7df1ad08351581040e51371e7a80a8", "branch": "main", "dirty": {"notes": {"content": "0:9eba867b5f5f23ab5b5bf57e7c7b131e948feb60e561a63ebe1d0a109886f246", "staged": "100644 160bd8b756685dacfd5bb7307965511dda573cb5"}}, "taken": 1798280051.3913722, "saved": "1305b0dac86c8691b4e4d056779561ba342e0bea"}, "began": 1798280051.458978}'
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "10:14"}'
