"""The pipeline demo's scripted coding agent."""

import os
from pathlib import Path

from script_support import LOOP_ID, PLAN_DIRECTORY, kill_runner_once, replace_in_file, write_file, write_result

GREETING_PATH = PLAN_DIRECTORY / "requirements/req-002-greet.md"
DESIGN = """# Design

## Problem

Callers cannot be greeted, and operators cannot tell that the service is up.

## User Stories

- US-001: As an operator, I want a health check, so that I can be paged.
- US-002: As a caller, I want a greeting, so that I feel welcome.

## Scope

- In: a health check, a greeting
- Out: translations
- Deferred: nicknames

## Constraints

Python's http.server, with a module for each route. No authentication. An answer takes under 100 ms.
Risk: a long name (likelihood low, impact low).
"""
REQUIREMENT = "# {}\n\n**Source:** {}\n\n## Acceptance Criteria\n\n- [ ] {}\n"
RISKS = "| ID | Risk | Mitigation | Likelihood | Impact |\n|---|---|---|---|---|\n"
ADR = """# One module for each route

## Context

REQ-001 adds the first route.

## Decision

The path names the module.

## Alternatives

A table of routes, or a framework.

## Consequences

Nothing lists the routes.
"""
DEFECT = """# A greeting with no name

## What Is Blocked

The greeting route.

## Binding Upstream Artifact

req-002-greet.md

## Attempts Made

Read the design and the requirement.

## Evidence

Neither says what a request with no name gets.

## Proposed Correction Scope

Add one criterion.
"""
ROUTE = "def answer(query):\n    return {}\n"
TEST = """import unittest

from routes.{0} import answer


class RouteTest(unittest.TestCase):
    def test_{0}(self):
        self.assertEqual(answer({{"name": "Ada"}}), (200, {1!r}))
"""

step = os.environ.get("ORCHESTRATOR_TASK") or LOOP_ID
if step in ("p0", "p1", "p2", "req-001-health", "p5", "p6"):
    kill_runner_once(step)
write_result()

if step == "p0":
    write_file(PLAN_DIRECTORY / "design.md", DESIGN)
elif step == "p1":
    write_file(
        PLAN_DIRECTORY / "requirements/req-001-health.md",
        REQUIREMENT.format("Health", "US-001", "GET /health answers ok"),
    )
    write_file(GREETING_PATH, REQUIREMENT.format("Greet", "US-002", "The greeting is friendly"))
    write_file(PLAN_DIRECTORY / "scope.md", "## In Scope\n\n- Two routes\n\n## Out of Scope\n\n- Translations\n")
    write_file(
        PLAN_DIRECTORY / "risk-register.md", RISKS + "| R-001 | A long name | The server limits a URL | low | low |\n"
    )
elif step == "design_critic":
    replace_in_file(GREETING_PATH, "The greeting is friendly", "GET /greet?name=Ada answers Hello, Ada")
elif step == "p2":
    write_file(PLAN_DIRECTORY / "adr/ADR-001-routes.md", ADR)
elif step == "req-001-health":
    write_file("routes/health.py", ROUTE.format('200, "ok"'))
    write_file("test_health.py", TEST.format("health", "ok"))
elif step == "req-002-greet" and "no name" not in GREETING_PATH.read_text():
    write_file(PLAN_DIRECTORY / "defect-reports/001-no-name.md", DEFECT)
    write_result(blocked="the requirement does not say what a request with no name gets")
elif step == "rework":
    write_file(GREETING_PATH, GREETING_PATH.read_text() + "- [ ] GET /greet with no name answers 400\n")
elif step == "req-002-greet":  # This passes its test, but omits the second criterion.
    write_file("routes/greet.py", ROUTE.format("""200, f"Hello, {query.get('name')}\""""))
    write_file("test_greet.py", TEST.format("greet", "Hello, Ada"))
elif step == "verify_by_execution":
    replace_in_file(
        "routes/greet.py", "    return", '    if "name" not in query:\n        return 400, "Who?"\n    return'
    )
elif step == "p5":
    write_file(
        PLAN_DIRECTORY / "security-report.md",
        "## Threats\n\nA name is echoed.\n\n## Findings\n\nNone: it is plain text.\n",
    )
elif step == "p6":
    Path("README.md").write_text("# Greeter\n\n`GET /greet?name=Ada` and `GET /health`.\n")
    write_file(PLAN_DIRECTORY / "docs-report.md", "## Changed\n\n- README.md lists the routes.\n")
print(f"Completed {step}.")
