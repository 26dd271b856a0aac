refs:
  refs/heads/main: e289a2ec61beda670be076018a6b4d6d86c95643
  refs/orchestrator/validate/armed-d754b308: d754b3087a31f46583461ec62aa5182117656054
  refs/orchestrator/validate/before-1-a028acb5: a028acb55dc56a6cff64cecd03bf287c7174f795
  refs/orchestrator/validate/before-2-9bd567ab: 9bd567ab09cf5703472401b35d3ca0ca78e83c0b
worktrees: {}
executable: []
files:
  '@ROOT@/bugs': |
    three
  '@ROOT@/notes': |
    Not committed.
  '@ROOT@/.git/orchestrator/children': |
    @MARK@
    @PID@ 1799566876.3278074
    @PID@ 1799566876.6021504
    @PID@ 1799566876.6273549
    @PID@ 1799566876.7018166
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
  '@ROOT@/.git/orchestrator/journal/validate.json': '{"format": 1, "iteration": 2, "before": {"head": "e289a2ec61beda670be076018a6b4d6d86c95643", "branch": "main", "dirty": {"notes": {"content": "0:9eba867b5f5f23ab5b5bf57e7c7b131e948feb60e561a63ebe1d0a109886f246", "staged": "100644 160bd8b756685dacfd5bb7307965511dda573cb5"}}, "taken": 1799566876.6300797, "saved": "9bd567ab09cf5703472401b35d3ca0ca78e83c0b"}, "began": 1799566876.6889687}'
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566876.5612879 inf
    1799566876.5612879 1799566876.60924
    1799566876.6796932 inf
