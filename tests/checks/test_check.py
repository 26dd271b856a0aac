"""Running a check: JUnit reports, empty runs, and the normalization of output."""

import pytest

from orchestrator.checks.normalization import normalize_text
from tests.support.checks import list_summaries, run_check

REPORT = """<testsuites><testsuite name="s">
<testcase classname="Cart" name="adds"/>
<testcase classname="Cart" name="later"><skipped/></testcase>
<testcase classname="Cart" name="totals"><failure message="expected 3">at cart.js:4</failure></testcase>
</testsuite></testsuites>"""


def test_junit_report_yields_findings_unless_stale(project):
    project.write({"source": REPORT})

    observation = run_check(project, "cp source report.xml; exit 1", "*.xml")

    assert list_summaries(observation) == ["Cart::totals: expected 3"]
    assert observation.tests == ("Cart::adds", "Cart::totals")
    assert run_check(project, "true", "*.xml").tests is None


def test_malformed_report_falls_back_to_output(project):
    observation = run_check(project, "echo '<test' > r.xml; echo it failed; exit 3", "r.xml")
    assert list_summaries(observation)[0].endswith("exited 3: it failed")


@pytest.mark.parametrize(
    ("output", "is_passing"),
    [
        ("?   pkg [no test files]", False),
        ("?   pkg [no test files]\nok  \tother 0.1s", True),
        ("running 0 tests", False),
        ("running 2 tests\nrunning 0 tests", True),
        ("No tests found, exiting with code 0", False),
    ],
)
def test_run_with_no_tests_does_not_pass(project, output, is_passing):
    project.write({"output": output})
    assert (not run_check(project, "cat output").findings) == is_passing


@pytest.mark.parametrize(
    ("first_text", "second_text"),
    [
        ("=== 1 failed in 9.51s ===", "==== 1 failed in 61.5s ===="),
        ("took 12 ms", "took 1300 ms"),
        ("2026-01-02T03:04:05.678Z boom", "2026-11-12 13:14:15 boom"),
        ("Fri Dec 25 09:37:25 UTC 2026", "Sat Jan  2 10:00:01 UTC 2027"),
        ("/tmp/pytest-1/a.txt missing", "/tmp/pytest-22/a.txt missing"),
        ("<Cart at 0x7f00aa00bb00>", "<Cart at 0x7f11aa11bb11>"),
        ("127.0.0.1:4001 refused", "127.0.0.1:50999 refused"),
    ],
)
def test_normalization_removes_noise(first_text, second_text):
    assert normalize_text(first_text) == normalize_text(second_text)


@pytest.mark.parametrize(
    ("first_text", "second_text"), [("4 failed", "3 failed"), ("3 subtests", "2 subtests"), ("a:1:2", "a:1:3")]
)
def test_normalization_keeps_meaningful_differences(first_text, second_text):
    assert normalize_text(first_text) != normalize_text(second_text)
