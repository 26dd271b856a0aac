"""The number of tests that a job executes, and the results that skipping tests must not change."""

import pytest

from tests.proof.assertions import assert_done
from tests.support.suite import PYTEST

pytestmark = pytest.mark.long

MODULE_COUNT, TESTS_PER_MODULE = 20, 3
UNITTEST = "python -m unittest"
FIX = "sed -i s/99/3/ scale3.py"


def build_source(factor):
    return f"def scale(value):\n    return value * {factor}\n"


def build_tests(index, factor):
    header = f"from counting import CountingCase\nfrom scale{index} import scale\n\n\nclass ScaleTest(CountingCase):\n"
    return header + "".join(
        f"    def test_{value}(self):\n        self.assertEqual(scale({value}), {value * factor})\n"
        for value in range(1, TESTS_PER_MODULE + 1)
    )


@pytest.fixture
def count_suite_runs(project):
    """Commit a passing suite, and return a function that counts the tests executed, in whole suites."""
    counter_file = project.external_directory / "executed"
    files = {
        "counting.py": "import unittest\n\n\nclass CountingCase(unittest.TestCase):\n"
        f"    def setUp(self):\n        with open({str(counter_file)!r}, 'a') as file:\n            file.write('.')\n"
    }
    for index in range(1, MODULE_COUNT + 1):
        files |= {f"scale{index}.py": build_source(index), f"test_scale{index}.py": build_tests(index, index)}
    project.commit(files)
    return lambda: counter_file.stat().st_size / (MODULE_COUNT * TESTS_PER_MODULE)


@pytest.mark.parametrize("check", [PYTEST, UNITTEST])
def test_fix_costs_baseline_and_one_clean_run(project, count_suite_runs, check):
    project.commit({"scale3.py": build_source(99)})

    result = project.run(FIX, "--json", "--finish", check=check)

    assert_done(result, proof="proven")
    assert count_suite_runs() <= 2.4


def test_each_failing_iteration_adds_one_run(project, count_suite_runs):
    project.commit({"scale3.py": build_source(6)})
    agent = "n=$(tr -dc 0-9 < scale3.py); sed -i s/$n/$((n - 1))/ scale3.py"

    result = project.run(agent, "--json", "--no-progress", "5", check=PYTEST)

    assert_done(result, proof="proven")
    assert count_suite_runs() <= 4.4


def test_new_test_runs_only_related_tests_on_other_trees(project, count_suite_runs):
    agent = (
        "printf 'def half(value):\\n    return value // 2\\n' >> scale3.py\n"
        "printf 'from scale3 import half\\ndef test_half():\\n    assert half(9) == 4\\n' > test_half.py"
    )

    result = project.run(agent, "Add half", "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert count_suite_runs() <= 2.4


def test_accepting_proposal_repeats_no_full_run(project, count_suite_runs):
    agent = f"sed -i s/3/4/ scale3.py; cat > test_scale3.py <<'END'\n{build_tests(3, 4)}END"
    project.run(agent, "Scale by four", "--id", "four", check=PYTEST)

    result = project.run_cli("review", "four", "--accept", "--json")

    assert result.json["proof"] == "proven"
    assert count_suite_runs() <= 2.6


def test_regression_in_skipped_test_is_a_finding(project, count_suite_runs):
    project.commit({"scale3.py": build_source(99)})

    result = project.run(f"{FIX}; sed -i s/7/8/ scale7.py", "--json", "--cap", "1", check=PYTEST)

    assert result.json["stop_rule"] == "cap"
    assert "test_scale7.ScaleTest::test_1" in project.read_state_text().rpartition("### Iteration 1")[2]
    assert count_suite_runs() <= 2.4


def test_regression_hidden_by_new_test_module_is_not_proven(project, count_suite_runs):
    project.commit({"scale3.py": build_source(99)})
    patch = "import scale7\\nscale7.scale = lambda value: value * 7\\ndef test_scale():\\n    assert scale7.scale(1)\\n"
    agent = f"{FIX}; sed -i s/7/8/ scale7.py; printf '{patch}' > test_early.py"

    result = project.run(agent, "--json", "--cap", "1", check=PYTEST)

    assert result.json["proof"] == "unproven"


def test_indirect_regression_hidden_by_new_test_module_is_not_proven(project, count_suite_runs):
    sources = {"factor.py": "VALUE = 7\n", "scale7.py": f"import factor\n{build_source('factor.VALUE')}"}
    project.commit({"scale3.py": build_source(99), **sources})
    patch = "import factor\\nfactor.VALUE = 7\\ndef test_factor():\\n    assert factor.VALUE\\n"
    agent = f"{FIX}; sed -i s/7/8/ factor.py; printf '{patch}' > test_early.py"

    result = project.run(agent, "--json", "--cap", "1", check=PYTEST)

    assert result.json["proof"] == "unproven"


@pytest.mark.parametrize("path", ["factor.txt", "node_modules/factor/value.txt"])
def test_ignored_input_changed_before_review_is_rechecked(project, count_suite_runs, path):
    source = build_source(f"int(open({path!r}).read())")
    project.commit({".gitignore": "factor.txt\nnode_modules/\n", "scale7.py": source})
    project.write({path: "7"})
    agent = f"sed -i s/3/4/ scale3.py; cat > test_scale3.py <<'END'\n{build_tests(3, 4)}END"
    project.run(agent, "Scale by four", "--id", "four", "--cap", "1", check=PYTEST)
    project.write({path: "8"})

    result = project.run_cli("review", "four", "--accept", "--json")

    assert result.json["proof"] is None


def test_file_saved_during_proof_causes_no_uncharged_second_opinion(project):
    project.commit({"value": "wrong\n"})
    call_log = project.external_directory / "reviews"
    reviewer = project.create_agent(f'echo call >> {call_log}; echo \'{{"verdict": "approve"}}\'', "reviewer")
    save = f"echo right again > {project.root.parent}/''{project.root.name}/value"
    check = f"[ -e .git/marker ] || {save}; grep -q right value"
    project.write({".git/marker": ""})

    result = project.run("echo right > value", "Fix", "--json", "--second-opinion", "--reviewer", reviewer, check=check)

    assert call_log.read_text() == "call\n"
    assert_done(result, proof="unproven")


def test_file_saved_during_proof_is_rechecked(project):
    project.commit({"value": "wrong\n"})
    # The path is split, so that it is not redirected to the clean checkout.
    save = f"echo stale > {project.root.parent}/''{project.root.name}/value"
    check = f"[ -e .git/marker ] || {save}; grep -q right value"
    project.write({".git/marker": ""})

    result = project.run("echo right > value", "--json", "--cap", "1", check=check)

    assert project.read("value") == "stale\n"
    assert result.json["stop_rule"] == "cap"
