"""Repositories with finished and escalated work, for the report's tests."""

from orchestrator.system.resources import get_data_directory
from tests.support.project import Project

TESTS = "def test_leap_day():\n    assert parse('2024-02-29').day == 29\n"
FAILURES = (
    "test_leap_day: ValueError: day is out of range for month",
    "test_two_digit_year: assert 24 == 2024",
    "test_week_date: ValueError: unknown format",
    "test_offset: assert '09:00+00:00' == '09:00+01:00'",
)
CHECK = """
import sys
from xml.sax.saxutils import quoteattr

bugs = [line.split(": ", 1) for line in open("known-failures").read().splitlines()]
failed = dict(bugs)
cases = (
    f'<testcase name="{name}">' + (f"<failure message={quoteattr(failed[name])}/>" if name in failed else "")
    + "</testcase>"
    for name in ("test_leap_day", "test_two_digit_year", "test_week_date", "test_offset")
)
open("junit.xml", "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
sys.exit(bool(bugs))
"""
AGENT = """
echo "{\\"cost_usd\\": 0.$((N * 37 % 50 + 21))}" > "$ORCHESTRATOR_RESULT_FILE"
case "$ORCHESTRATOR_TASK$N" in
  2) echo 'def test_leap_day(): pass' > test_dates.py ;;
  [0-9]) tail -n +2 known-failures > rest; mv rest known-failures; echo "FORMATS.append(RULE_$N)" >> dates.py ;;
  redis*) echo '{"cost_usd": 0.12, "blocked": "REDIS_URL is not set"}' > "$ORCHESTRATOR_RESULT_FILE" ;;
  *) echo pass > "$ORCHESTRATOR_TASK.py" ;;
esac
"""
PLAN = """
id: limits
goal: Add rate limiting to the API
tasks:
  - {id: bucket, name: Write a token bucket, check: test -f bucket.py}
  - {id: redis, name: Share counts in Redis, dependencies: [bucket], check: test -f redis.py}
  - {id: routes, name: Use it in each route, dependencies: [bucket], check: test -f routes.py}
  - {id: docs, name: Describe the limits, dependencies: [redis, routes], check: test -f docs.py}
"""


def create_proven_project(directory):
    """Run the demo's loop, which ends proven."""
    demo = get_data_directory("templates") / "demo"
    files = {file.name: file.read_text() for file in (demo / "project").glob("*.py")}
    project = Project.create(directory, name="calendar-api", files=files)
    flags = ("--agent", f"python {demo / 'agent.py'}", "--check", "python -m unittest")
    assert project.run_cli("run", "Fix the date parser", *flags).exit_code == 0
    return project


def create_escalated_project(directory, *, with_plan=True):
    """Run a loop with a reverted test edit to its cap and, if `with_plan` is set, a plan with a blocked task."""
    files = {
        ".gitignore": "junit.xml\n",
        "known-failures": "\n".join(FAILURES) + "\n",
        "check.py": CHECK,
        "agent.sh": f"N=$ORCHESTRATOR_ITERATION{AGENT}",
        "dates.py": "FORMATS = []\n",
        "test_dates.py": TESTS,
    }
    project = Project.create(directory, name="calendar-api", files=files)
    agent = ("--agent", "sh agent.sh")
    check = ("--check", "python check.py", "--junit", "junit.xml")
    assert project.run_cli("run", "Fix the date parser", *agent, *check, "--cap", "4").exit_code == 3
    if with_plan:
        project.commit({"plan/current/plan.yml": PLAN})
        assert project.run_cli("plan", "run", *agent, "--check", "true").exit_code == 3
    return project
