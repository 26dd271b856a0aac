"""Findings from the output of linters and type checkers."""

import pytest

from tests.support.checks import list_identities, list_summaries, run_check

INVALID_SOURCE = "import os\nimport re\n\n\ndef total() -> int:\n    return missing\n"


@pytest.mark.parametrize(
    ("command", "expected_prefixes"),
    [
        ("ruff check -n --select F", ["app.py: F401 [*] `os` imported but unused (and 1 more)", "app.py: F821"]),
        ("ruff check -n --select F --output-format concise", ["app.py: F401", "app.py: F821 Undefined name"]),
        ("mypy --pretty app.py", ['app.py: error: Name "missing" is not defined [name-defined]']),
    ],
)
def test_findings_are_keyed_by_file_and_rule_not_line(project, command, expected_prefixes):
    project.write({"app.py": INVALID_SOURCE})
    baseline = run_check(project, command)
    project.write({"app.py": f"# a note\n{INVALID_SOURCE}"})

    assert [
        summary[: len(prefix)] for summary, prefix in zip(list_summaries(baseline), expected_prefixes, strict=True)
    ] == expected_prefixes
    assert list_identities(run_check(project, command)) == list_identities(baseline)
    assert {finding.file for finding in baseline.findings} == {"app.py"}


def test_fewer_errors_of_one_rule_change_identity(project):
    project.write({"app.py": INVALID_SOURCE})
    baseline = run_check(project, "ruff check -nq --select F")
    project.write({"app.py": INVALID_SOURCE.removeprefix("import os\n")})
    assert list_identities(run_check(project, "ruff check -nq --select F")) != list_identities(baseline)


def test_other_output_is_part_of_detail_and_identity(project):
    red_observation, blue_observation = (
        run_check(project, f"echo 'a.c:1:2: error: no'; echo {word}; exit 1") for word in ("red", "blue")
    )
    assert "red" in red_observation.findings[0].detail
    assert list_identities(red_observation) != list_identities(blue_observation)


@pytest.mark.parametrize("line", ["a.c:1:2: warning: unused", "example.com:80: refused", "/usr/x.py:1:2: no"])
def test_non_error_line_is_not_parsed_as_diagnostic(project, line):
    (finding,) = run_check(project, f"echo '{line}'; exit 1").findings
    assert finding.file == ""
    assert "exited 1" in finding.summary
