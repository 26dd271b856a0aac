"""Per-test results from ctest."""

import pytest

from tests.support.checks import get_outcomes, list_summaries, run_check

pytestmark = pytest.mark.runners

HEADER = "cmake_minimum_required(VERSION 3.20)\nproject(area NONE)\nenable_testing()\n"
TESTS = """add_test(NAME "adds two... numbers" COMMAND true)
add_test(NAME totals COMMAND sh -c "echo starting; echo error: wrong total; exit 1")
add_test(NAME skips COMMAND sh -c "exit 77")
add_test(NAME disabled COMMAND true)
add_test(NAME missing COMMAND ./missing)
add_test(NAME hangs COMMAND sleep 60)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(disabled PROPERTIES DISABLED TRUE)
set_tests_properties(hangs PROPERTIES TIMEOUT 0.2)
"""
CHECK = "cmake -S . -B build && ctest --test-dir build"


@pytest.mark.parametrize("flags", ["", "-j 3", "-V"])
def test_ctest_reports_each_test(project, flags):
    project.write({"CMakeLists.txt": HEADER + TESTS})

    assert get_outcomes(run_check(project, f"{CHECK} {flags}")) == {
        "ctest::adds two... numbers": "passed",
        "ctest::totals": "failed",
        "ctest::skips": "skipped",
        "ctest::disabled": "skipped",
        "ctest::missing": "failed",
        "ctest::hangs": "failed",
    }


def test_ctest_finding_names_cause(project):
    project.write({"CMakeLists.txt": HEADER + TESTS})
    assert list_summaries(run_check(project, f"{CHECK} -R totals")) == ["ctest::totals: Failed: error: wrong total"]


def test_ctest_pass_on_repeat_is_flaky(project):
    project.write({"CMakeLists.txt": HEADER + 'add_test(NAME waits COMMAND sh -c "! mkdir tried")\n'})

    observation = run_check(project, f"{CHECK} --repeat until-pass:2")

    assert observation.findings == ()
    assert observation.flaky_tests == ("ctest::waits",)


def test_runner_output_inside_ctest_adds_no_results(project):
    script = r"printf '=== RUN   TestAdds\n--- FAIL: TestAdds (0.00s)\nFAIL\tcalc\t0.1s\n'; exit 1"
    project.write({"CMakeLists.txt": HEADER + "add_test(NAME calc COMMAND sh ../go.sh)\n", "go.sh": script})

    assert get_outcomes(run_check(project, CHECK)) == {"ctest::calc": "failed"}
