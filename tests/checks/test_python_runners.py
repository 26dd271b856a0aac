"""Per-test results from pytest and unittest."""

import pytest

from tests.support.checks import get_outcomes, list_identities, list_summaries, run_check

PYTEST_SOURCE = """import pytest

def test_passes(): assert 1

class TestCart:
    @pytest.mark.parametrize("size", ["a - b"])
    def test_fails(self, size): assert 1 == 2

@pytest.mark.xfail
def test_may_fail(): assert 0
"""
EXECUTED_TESTS = ("tests.test_a.TestCart::test_fails[a - b]", "tests.test_a::test_passes")
TOX_INI = "[testenv]\nskip_install = true\nallowlist_externals = pytest\ncommands = pytest -q\n"
UNITTEST_SOURCE = """import unittest

class Cart(unittest.TestCase):
    def test_passes(self): pass
    def test_fails(self): self.assertEqual(1, 2)
    def test_cases(self):
        for size in range(3):
            with self.subTest(size): self.assertLess(size, 1)
    @unittest.skip("later")
    def test_later(self): pass

class Shop(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no shop")
    def test_opens(self): pass
"""


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q",
        "python -m pytest -p no:junitxml",
        "pytest -p xdist.plugin -n 2",
        "pytest -rA --junitxml=report.xml",
        "PYTHONPATH=src pytest -q -p no:junitxml",
        "python -I -m pytest",
        "VIRTUALENV_NO_SEED=1 tox -q -e py --no-list-dependencies",
    ],
)
def test_pytest_reports_results_for_each_invocation_style(project, command):
    project.write({"tests/test_a.py": PYTEST_SOURCE, "tox.ini": TOX_INI})

    observation = run_check(project, command)

    assert list_summaries(observation) == ["tests.test_a.TestCart::test_fails[a - b]: assert 1 == 2"]
    assert tuple(sorted(observation.tests)) == EXECUTED_TESTS
    assert {result.file for result in observation.results} == {"tests/test_a.py"}


def test_summary_without_passing_tests_is_ignored(project):
    project.write({"tests/test_a.py": PYTEST_SOURCE})
    assert run_check(project, "PYTHONPATH=src pytest -ra").tests is None


def test_project_report_and_sitecustomize_are_preserved(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.root / "site"))
    project.write(
        {
            "site/sitecustomize.py": "import builtins; builtins.USER_FLAG = 1",
            "pytest.ini": "[pytest]\naddopts = --junitxml=report.xml\n",
            "test_a.py": "import os\ndef test_a():\n    assert USER_FLAG\n"
            "    assert not {'PYTEST_ADDOPTS', 'PYTEST_PLUGINS'} & {*os.environ}",
        }
    )

    observation = run_check(project, "pytest -q && grep -q test_a report.xml")

    assert observation.findings == ()
    assert observation.tests == ("test_a::test_a",)


@pytest.mark.long
def test_top_level_pytest_runs_report_but_nested_run_does_not(project):
    project.write(
        {
            "test_a.py": "import os\ndef test_a(): assert os.system('pytest -q inner.py')\n",
            "inner.py": "def test_inner(): assert 0\n",
            "test_b.py": "def test_b(): assert 1 == 2\n",
        }
    )

    observation = run_check(project, "pytest -q test_a.py && pytest -q test_b.py || true")

    assert list_summaries(observation) == ["test_b::test_b: assert 1 == 2"]
    assert observation.tests == ("test_a::test_a", "test_b::test_b")


def test_collection_error_reports_cause(project):
    project.write({"test_a.py": "import missing_module\n"})

    observation = run_check(project, "pytest -q")

    assert list_summaries(observation) == ["test_a: ModuleNotFoundError: No module named 'missing_module'"]
    assert observation.tests == ("test_a::*",)


def test_source_file_import_error_creates_no_placeholder(project):
    project.write({"calc.py": "import missing_module\n"})

    observation = run_check(project, "pytest -q --doctest-modules")

    assert observation.tests == ()
    assert "missing_module" in observation.findings[0].detail


@pytest.mark.parametrize("command", ["pytest -p pytest_rerunfailures --reruns 1", "pytest || pytest --last-failed"])
def test_pass_on_retry_is_flaky(project, command):
    project.write({"test_a.py": "import os\ndef test_a():\n    assert os.system('mkdir tried')\n"})

    observation = run_check(project, command)

    assert observation.findings == ()
    assert observation.tests == ("test_a::test_a",)
    assert observation.flaky_tests == ("test_a::test_a",)


@pytest.mark.parametrize(("passing_attempt", "expected_outcome"), [(2, "passed"), (3, "failed")])
def test_last_rerun_decides_subtest_outcome(project, passing_attempt, expected_outcome):
    body = f"    ATTEMPTS.append(1)\n    with subtests.test():\n        assert len(ATTEMPTS) == {passing_attempt}\n"
    project.write({"test_a.py": f"ATTEMPTS = []\ndef test_a(subtests):\n{body}"})

    observation = run_check(project, "pytest -p pytest_rerunfailures --reruns 1")

    assert get_outcomes(observation) == {"test_a::test_a": expected_outcome}
    assert bool(observation.flaky_tests) == (expected_outcome == "passed")


def test_failure_and_teardown_error_give_one_result(project):
    fixture = "import pytest\n@pytest.fixture\ndef db():\n    yield\n    raise OSError\n"
    project.write({"test_a.py": f"{fixture}def test_a(db): assert 1 == 2\n"})
    assert list_summaries(run_check(project, "pytest")) == ["test_a::test_a: assert 1 == 2"]


def test_skip_list_skips_tests(project):
    project.write({"test_a.py": "def test_a(): assert 0\ndef test_b(): pass\n"})
    observation = run_check(project, "pytest", skip=["test_a::test_a"])
    assert get_outcomes(observation) == {"test_a::test_a": "skipped", "test_a::test_b": "passed"}


def test_early_exit_counts_as_no_tests(project):
    project.write({"test_a.py": "import os\ndef test_a(): os._exit(0)\n"})
    assert list_summaries(run_check(project, "pytest")) == ["`pytest` ran no tests"]


def test_failure_detail_keeps_one_line_per_frame(project):
    project.write({"test_a.py": "def test_a():\n    unrelated = 1\n    print('printed')\n    {}['key']\n"})

    detail = run_check(project, "pytest").findings[0].detail

    assert "unrelated" not in detail
    assert all(part in detail for part in ("{}['key']", "KeyError", "test_a.py:4", "printed"))


@pytest.mark.long
def test_identity_includes_compared_times_but_not_current_time(project):
    def get_identities(value):
        project.write({"test_a.py": f"from datetime import *\ndef test_a(): assert str({value}) == 'never'\n"})
        return list_identities(run_check(project, "pytest"))

    assert get_identities("datetime(2024, 3, 1, 5)") != get_identities("datetime(2024, 3, 1, 6)")
    assert get_identities("datetime.now()") == get_identities("datetime.now()")


def test_unittest_reports_results(project):
    project.write({"test_a.py": UNITTEST_SOURCE, "test_b.py": "import missing_module\n"})

    observation = run_check(project, "python -m unittest")

    assert sorted(list_summaries(observation)) == [
        "test_a.Cart::test_cases: AssertionError: 1 not less than 1",
        "test_a.Cart::test_fails: AssertionError: 1 != 2",
        "test_a.Shop: OSError: no shop",
        "test_b: ModuleNotFoundError: No module named 'missing_module'",
    ]
    assert {"test_a.Cart::test_passes", "test_a.Shop::*", "test_b::*"} < set(observation.tests)
    assert get_outcomes(observation)["test_a.Cart::test_later"] == "skipped"
