"""Common mistakes that would stop a run, and the settings of `verify`."""

import json

import pytest


def run_verify(project, settings):
    project.configure(json.dumps({"agent": "sh check.sh", "check": "sh check.sh", **settings}))
    return project.run_cli("verify")


@pytest.mark.parametrize(
    ("settings", "files", "cause"),
    [
        ({"check": "sh chek.sh"}, {}, "`chek.sh` does not exist"),
        ({"check": 'sh check.sh -k "not slow'}, {}, "the check command has a shell syntax error"),
        ({"dir": "gone"}, {}, "no directory gone"),
        ({}, {"templates/prompt.md.j2": "{% if goal %}"}, "prompt.md.j2, line 1"),
        ({"service": "no-such-server"}, {"loop-toggles.yml": "verify_by_execution: on\n"}, "no-such-server"),
        ({"max_cost": 1, "verify": {"metered_dimensions": ["tokens"]}}, {}, "not among the metered"),
        ({"max_cost": 1, "verify": {"rules": {"resource-compat": "error"}}}, {}, "reports its usage"),
    ],
)
def test_mistake_is_an_error(project, settings, files, cause):
    project.write({f"planifest-overrides/{name}": text for name, text in files.items()})

    result = run_verify(project, settings)

    assert result.exit_code == 1, result.stdout
    assert cause in result.stdout, result.stdout


@pytest.mark.parametrize("rules", [["determinism"], {"placement-compat": "off"}, {"placement-compat": "warn"}])
def test_rule_can_be_disabled_or_downgraded(project, rules):
    assert run_verify(project, {"check": "sh chek.sh", "verify": {"mode": "error", "rules": rules}}).exit_code == 0
