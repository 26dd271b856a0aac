refs:
  refs/heads/main: c59391acb60efd359dfe81de359502f73b5435fc
  refs/orchestrator/validate/armed-737f77c4: 737f77c4ba89628d288b8f25070912e3ce8d2f1a
  refs/orchestrator/validate/before-1-de7a3a84: de7a3a84e3161da2bf08b298a4dff3457ccc2d16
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

    active='^status:.*active'
    files='plan/current/loop-state-*.md'
    # shellcheck disable=SC2086
    grep -qsi "$active" $files || git grep -qi "$active" HEAD -- "$files" 2>/dev/null || exit 0

    python=@PYTHON@
    [ -x "$python" ] && exec "$python" -P -m orchestrator hooks pre-commit
    command -v orchestrator >/dev/null && exec orchestrator hooks pre-commit
    echo "A loop is active, and orchestrator was not found. Install it, then run: orchestrator hooks install" >&2
    exit 1
  '@ROOT@/.git/orchestrator/lock': '{"loop": "validate", "pid": @PID@, "started": "10:14"}'
  '@ROOT@/.git/orchestrator/pre-write': |
    #!/bin/sh
    # Installed by `orchestrator hooks install`. It runs before every write, so with no loop active it starts no Python.

    is_active() {
        while read -r line; do
            case $line in
            [Ss]tatus:*[Aa]ctive*) return 0 ;;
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
