refs:
  refs/heads/main: 4d8cfc7fb126e61fedef300bdb51e3c7da21c2a0
  refs/orchestrator/validate/armed-7e4eb1db: 7e4eb1dbe6dbd9656a8fe5baf06bb45bac51823e
  refs/orchestrator/validate/before-1-94fb2933: 94fb2933180fb438de63e5327fc598a99bdc9438
worktrees: {}
executable:
- '@ROOT@/.git/hooks/pre-commit'
- '@ROOT@/.git/orchestrator/pre-write'
files:
  '@ROOT@/.claude/settings.json': |
    {
      "hooks": {
        "PreToolUse": [
          {
            "matcher": "Write|Edit|MultiEdit",
            "hooks": [
              {
                "type": "command",
                "command": "h=\"$(git rev-parse --git-common-dir 2>/dev/null)/orchestrator/pre-write\"; [ ! -x \"$h\" ] || exec \"$h\""
              }
            ]
          }
        ]
      }
    }
  '@ROOT@/.git/hooks/pre-commit': |
    #!/bin/sh
    # Installed by `orchestrator hooks install`. `orchestrator hooks uninstall` puts back what was here.

    earlier="$0.before-orchestrator"
    if [ -x "$earlier" ]; then
        read -r shebang <"$earlier"
        # Hook managers such as husky act on their own file name, so a shell script is run under ours.
        case $shebang in
        *[/\ ]bash) bash -c '. "$0.before-orchestrator"' "$0" "$@" ;;
        *[/\ ]sh) sh -c '. "$0.before-orchestrator"' "$0" "$@" ;;
        *) "$earlier" "$@" ;;
        esac || exit
    fi

    [ -z "${ORCHESTRATOR_GIT-}" ] || exit 0 # a commit of ours, which the runner has judged

    # mdformat joins the lines of front matter into one heading.
    active='^(## title:.* )?status:.*active'
    files='plan/current/loop-state-*.md'
    # shellcheck disable=SC2086
    grep -Eqsi "$active" $files || git grep -Eqi "$active" HEAD -- "$files" 2>/dev/null || exit 0

    python=@PYTHON@
    [ -x "$python" ] && exec "$python" -P -m orchestrator hooks pre-commit
    command -v orchestrator >/dev/null && exec orchestrator hooks pre-commit
    echo "A loop is active, and orchestrator was not found. Install it, then run: orchestrator hooks install" >&2
    exit 1
  '@ROOT@/.git/orchestrator/git-settings.turn': ''
  '@ROOT@/.git/orchestrator/git-settings.users': ''
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "07:41"}'
  '@ROOT@/.git/orchestrator/pre-write': |
    #!/bin/sh
    # Installed by `orchestrator hooks install`. It runs before every write, so with no loop active it starts no Python.

    is_active() {
        while read -r line; do
            case $line in
            [Ss]tatus:*[Aa]ctive*) return 0 ;;
            '## title:'*' status: '*active*) return 0 ;; # mdformat joins the lines of front matter into one heading
            [Ss]tatus:* | '# '*) return 1 ;;
            esac
        done <"$1"
        return 1
    }

    root=$PWD
    while [ -n "$root" ] && [ ! -e "$root/.git" ]; do root=${root%/*}; done

    for file in "$root"/plan/current/loop-state-*.md; do
        [ -f "$file" ] && is_active "$file" || continue
        python=@PYTHON@
        "$python" -P -m orchestrator hooks pre-write
        status=$?
        [ $status = 0 ] && exit 0
        # Agents let a write through on any exit code but 2.
        [ $status = 2 ] || echo "A loop is active, and its guard could not run. Run: orchestrator hooks install" >&2
        exit 2
    done
    exec cat >/dev/null # spare the agent a broken pipe
  '@ROOT@/.git/orchestrator/turn-times/validate': |
    1799566881.789406 inf
    1799566881.789406 1799566881.8247895
