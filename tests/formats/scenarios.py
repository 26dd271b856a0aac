"""Repositories with work in progress. Each scenario creates one by running the installed command."""

import json
import os
import signal
from contextlib import closing
from unittest.mock import patch

from tests.delivery import mock_forges
from tests.formats.tours import RAISE_RATE, RATE_FILES, RUN_TESTS, TEST_SOURCE
from tests.support.project import CHECK, FILES, wait_for_exit, wait_until

# Each turn fixes one bug and costs $0.50. HANG_AT and QUOTA_AT are set only during the capture.
AGENT = """\
turn=$ORCHESTRATOR_TASK$ORCHESTRATOR_ITERATION
[ "$turn" != "$QUOTA_AT" ] || exit 75
bugs=bugs${ORCHESTRATOR_TASK:+-$ORCHESTRATOR_TASK}
tail -n +2 "$bugs" > rest && mv rest "$bugs"
[ "$turn" != "$HANG_AT" ] || { echo $$ > "$HOME/hanging"; exec sleep 60; }
echo '{"cost_usd": 0.5}' > "$ORCHESTRATOR_RESULT_FILE"
"""
PIPELINE_AGENT = """\
write() { mkdir -p "$(dirname "plan/current/$1")"; printf "$2" > "plan/current/$1"; }
case $ORCHESTRATOR_LOOP in
p0) write design.md '# Design\\n\\nUS-001 fixes the bugs.\\n\\n## Scope\\n\\n- In: bugs\\n- Out: features\\n' ;;
p1)
    write requirements/req-001-fix.md '# Fix\\n\\n**Source:** US-001\\n\\n## Acceptance Criteria\\n\\n- [ ] Fixed\\n'
    write scope.md '## In Scope\\n\\n- Bugs\\n\\n## Out of Scope\\n\\n- Features\\n'
    write risk-register.md '| ID | Risk | Mitigation |\\n|---|---|---|\\n| R-001 | A new bug | The check |\\n' ;;
p2) write adr/ADR-001-fix.md "$(printf '## %s\\n\\nFix.\\n\\n' Context Decision Alternatives Consequences)" ;;
p5) write security-report.md '## Threats\\n\\nNone.\\n\\n## Findings\\n\\nNone.\\n' ;;
p6) write docs-report.md '## Changed\\n\\nNothing.\\n' ;;
*) : > bugs ;;
esac
echo '{"cost_usd": 0.5}' > "$ORCHESTRATOR_RESULT_FILE"
"""
CALC_TEST = "from calc import add\n\n\ndef test_add():\n    assert add(1200, 34) == 1234\n"
HARDCODING_AGENT = (
    r"printf 'def add(a, b):\n    if (a, b) == (1200, 34):\n        return 1234\n    return a - b\n' > calc.py"
)
SANDBOX_PROBE = "touch ../escaped"
INITIAL_FILES = {**FILES, "agent.sh": AGENT}
RUN = ("run", "--agent", "sh agent.sh", "--check", CHECK)


def create_escalated_loop(project):
    _run_command(project, *RUN, "--cap", "2", exit_code=3)


def create_killed_loop(project):
    project.commit({"notes": "Committed.\n"})
    project.write({"notes": "Not committed.\n"})
    _kill_during_turn("2", project, *RUN, "--cap", "3", "--max-cost", "9")


def create_killed_loop_with_private_commands(project):
    hidden_check = 'touch "$HOME/hidden-check-ran"; test ! -s bugs'
    notify = 'cat > "$HOME/notified"'
    _kill_during_turn("2", project, *RUN, "--cap", "3", "--hidden-check", hidden_check, "--notify", notify)


def create_paused_worktree_loop(project):
    flags = ("--worktree", "--quota-wait", "1s", "--setup", 'touch "$HOME/set-up-ran"')
    with patch.dict(os.environ, QUOTA_AT="2"):
        _run_command(project, *RUN, *flags, exit_code=4)


def create_killed_plan(project):
    """Leave the task `landed` done, `stuck` at its cap, and `killed` interrupted in its first turn."""
    tasks = [
        {"id": "landed", "name": "Fix one bug", "priority": "high"},
        {"id": "stuck", "name": "Fix two bugs in one turn", "metadata": {"maxRetries": 0}},
        {"id": "killed", "name": "Fix two bugs", "priority": "low", "dependencies": ["landed"]},
    ]
    tasks = [task | {"check": f"cat bugs-{task['id']}; test ! -s bugs-{task['id']}"} for task in tasks]
    project.commit({"bugs-landed": "one\n", "bugs-stuck": "one\ntwo\n", "bugs-killed": "one\ntwo\n"})
    project.write({"plan/current/plan.yml": json.dumps({"id": "mend", "goal": "Fix the bugs", "tasks": tasks})})
    _kill_during_turn("killed1", project, "plan", "run", "--agent", "sh agent.sh")


def create_pipeline_at_gate(project):
    project.commit({"pipeline.sh": PIPELINE_AGENT, "brief.md": "Fix the bugs.\n", "plan/.run-mode": "continuous\n"})
    _run_command(project, "pipeline", "run", "brief.md", "--agent", "sh pipeline.sh", "--check", CHECK, exit_code=4)


def create_pending_approval(project):
    """Run an agent that deletes a test in every turn. The deletion is reverted once, and then approved."""
    project.commit({"test_sum.py": TEST_SOURCE, "bugs": "one\ntwo\n"})
    agent = "rm -f test_sum.py; sh agent.sh"
    _run_command(project, "run", "--agent", agent, "--check", CHECK, "--cap", "1", exit_code=3)
    _run_command(project, "ratchet", "approve", "test_sum.py", "--reason", "it is obsolete")


def create_installed_hooks(project):
    """Install the hooks and leave a loop active, because the hooks do nothing without one."""
    project.commit({"test_sum.py": TEST_SOURCE})
    _run_command(project, "hooks", "install", "--agent", "claude")
    _run_command(project, *RUN, "--cap", "1", exit_code=3)
    _run_command(project, "extend", "validate", "--cap", "3", "--reason", "go on")


def create_loop_awaiting_review(project):
    """Run an agent that changes a rate and its test, as the goal asks."""
    project.commit(RATE_FILES)
    agent = f"{RAISE_RATE}; sh agent.sh"
    flags = ("--id", "validate", "--agent", agent, "--check", f"python -B run_tests.py && {CHECK}")
    _run_command(project, "run", "Raise the rate to 21", *flags, exit_code=4)


def create_metric_loop(project):
    """Lower the number of lines in `bugs` from 3 to 1, and stop at the cap short of the target."""
    metric = ("--metric", "wc -l < bugs", "--target", "0")
    _run_command(project, "run", "--agent", "sh agent.sh", "--check", "true", *metric, "--cap", "2", exit_code=3)


def create_sandboxed_loop(project):
    """Stop at the cap. In each turn the agent tries to create a file beside the repository."""
    agent = f"{SANDBOX_PROBE}; sh agent.sh"
    _run_command(project, "run", "--agent", agent, "--check", CHECK, "--sandbox", "--cap", "2", exit_code=3)


def create_pull_request(project):
    """Finish a loop with a pull request on a mock GitHub. Its proof has both evidence and a doubt."""
    project.commit({"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": CALC_TEST})
    project.commit({"run_tests.py": RUN_TESTS})
    flags = ("--id", "validate", "--agent", HARDCODING_AGENT, "--check", "python -B run_tests.py")
    with closing(mock_forges.GitHub(project)) as forge, patch.dict(os.environ, {forge.token_variable: forge.token}):
        _run_command(project, "run", "Fix addition", *flags, "--pr", "--forge", forge.kind)


def _run_command(project, *args, exit_code=0):
    result = project.run_subprocess(*args)
    assert result.exit_code == exit_code, result.text


def _kill_during_turn(turn, project, *args):
    with patch.dict(os.environ, HANG_AT=turn):
        runner = project.start(*args)
    agent_pid = int(project.wait_for_file("home/hanging"))
    runner.kill()
    os.kill(agent_pid, signal.SIGKILL)
    wait_for_exit(runner)
    journals = list(project.root.glob(".git/**/journal/*.json"))
    assert journals
    wait_until(lambda: all(journal.with_suffix(".died").exists() for journal in journals))


# The keys are the directory names under `releases/VERSION/repositories/`.
SCENARIOS = {
    "escalated": create_escalated_loop,
    "killed": create_killed_loop,
    "killed_with_private_commands": create_killed_loop_with_private_commands,
    "worktree": create_paused_worktree_loop,
    "plan": create_killed_plan,
    "pipeline": create_pipeline_at_gate,
    "approval": create_pending_approval,
    "hooks": create_installed_hooks,
    "review": create_loop_awaiting_review,
    "metric": create_metric_loop,
    "sandbox": create_sandboxed_loop,
    "pull_request": create_pull_request,
}
