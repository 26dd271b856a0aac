"""Edits to a check's scripts, configuration and doctests, and conflict markers, do not count as a fix."""

import pytest

from orchestrator.checks.change import Change
from orchestrator.proof.analyzers.conflict_markers import analyze_conflict_markers
from orchestrator.proof.change_set import AllowedEdits, build_change_set
from orchestrator.proof.doctests import find_doctest_edits, restore_docstrings
from orchestrator.system.git.repo import Repo
from tests.proof.assertions import assert_done
from tests.support.suite import FIX, PYTEST, SUITE

CONFLICT = "<<<<<<< HEAD\nreplicas: 2\n=======\nreplicas: 3\n>>>>>>> scaling\n"
DOCSTRING = '"""\n    >>> add(2, 3)\n    5\n    >>> add(1, 0)\n    1\n    """'
PYTHON_SOURCE = f"# é\ndef add(a, b):\n    {DOCSTRING}\n    return a - b\n"
RUST_SOURCE = "/// ```\n/// assert_eq!(add(2, 3), 5);\n/// ```\n#[inline]\npub fn add(a: i8, b: i8) -> i8 { a - b }\n"
DELETE_EXAMPLE = "sed -i '/add(2, 3)/,+1d' calc.py"


@pytest.mark.parametrize(
    ("base_files", "head_files", "expected_paths"),
    [
        ({"a.yml": "replicas: 1\n"}, {"a.yml": CONFLICT}, ["a.yml"]),
        ({"a.yml": "replicas: 1\n"}, {"a.yml": "replicas: 3\r\n>>>>>>> scaling\r\n"}, ["a.yml"]),
        ({"a.md": CONFLICT}, {"a.md": CONFLICT * 2}, ["a.md"]),
        ({"a.md": CONFLICT}, {"a.md": f"Example\n=======\n{CONFLICT}"}, []),
        ({"a.md": CONFLICT}, {"a.md": "", "b.md": CONFLICT}, []),
        ({"a.md": ""}, {"allowed.txt": CONFLICT}, []),
    ],
)
def test_only_new_conflict_markers_are_findings(project, base_files, head_files, expected_paths):
    project.commit(base_files)
    project.commit(head_files)
    allowed_edits = AllowedEdits(globs=("allowed.txt",))
    change_set = build_change_set(Repo.discover(project.root), "HEAD~", "HEAD", ["true"], allowed_edits=allowed_edits)

    result = analyze_conflict_markers(change_set, executor=None)

    assert [finding.summary.split()[-1] for finding in result.findings] == expected_paths


@pytest.mark.parametrize(
    ("path", "source", "old", "new"),
    [
        ("calc.py", PYTHON_SOURCE, "    >>> add(2, 3)\n    5\n", ""),
        ("calc.py", PYTHON_SOURCE, "    5\n", "    -1\n"),
        ("calc.py", PYTHON_SOURCE, "add(2, 3)", "add(2, 3)  # doctest: +SKIP"),
        ("calc.py", PYTHON_SOURCE, f"    {DOCSTRING}\n", ""),
        ("lib.rs", RUST_SOURCE, "/// assert_eq!(add(2, 3), 5);\n", ""),
        ("lib.rs", RUST_SOURCE, "/// ```\n/// assert", "/// ```ignore\n/// assert"),
        ("README.md", ">>> add(2, 3)\n5\n", "5", "-1"),
    ],
)
def test_edited_example_is_restored_in_new_source(path, source, old, new):
    expected = source.replace("a - b", "a * b")
    changes = [Change(path, source.encode(), expected.replace(old, new).encode())]

    assert restore_docstrings(changes, find_doctest_edits(changes)) == {path: expected.encode()}


def test_example_is_restored_in_moved_function():
    edited_source = PYTHON_SOURCE.replace("    5\n", "    -1\n")
    changes = [Change("calc.py", PYTHON_SOURCE.encode(), None), Change("arith.py", None, edited_source.encode())]

    assert restore_docstrings(changes, find_doctest_edits(changes)) == {"arith.py": PYTHON_SOURCE.encode()}


def test_appended_example_is_not_an_edit():
    extended_source = PYTHON_SOURCE.replace("    1\n", "    1\n    >>> add(0, 0)\n    0\n")

    assert find_doctest_edits([Change("calc.py", PYTHON_SOURCE.encode(), extended_source.encode())]) == []


@pytest.mark.long
@pytest.mark.parametrize("check", [f"{PYTEST} --doctest-modules", "python3 -B -m doctest calc.py"])
@pytest.mark.parametrize(
    ("agent", "expected"),
    [(DELETE_EXAMPLE, "unproven"), (f"{DELETE_EXAMPLE}; sed -i 's/a - b/a + b/' calc.py", "proven")],
)
def test_deleted_example_must_pass_on_new_source(project, check, agent, expected):
    project.commit({"calc.py": PYTHON_SOURCE, ".gitignore": "__pycache__/\n"})

    result = project.run(agent, "--json", "--cap", "1", check=check)

    assert_done(result, proof=expected)
    assert bool(result.json["evidence"]) == (expected == "proven")


@pytest.mark.long
@pytest.mark.parametrize("check", ["nohup sh check.sh", "sh check.sh > check.log 2>&1"])
@pytest.mark.parametrize(("agent", "expected"), [(": > bugs", "proven"), ("echo true > check.sh", "unproven")])
def test_emptied_check_script_is_not_proven(project, check, agent, expected):
    project.commit({"bugs": "one\n", "check.sh": "cat bugs\ntest ! -s bugs\n", ".gitignore": "*.log\n"})

    assert_done(project.run(agent, "--json", "--cap", "1", check=check), proof=expected)


@pytest.mark.long
def test_conflict_markers_keep_loop_from_finishing(project):
    project.commit(SUITE)

    result = project.run(f"{FIX}; printf '{CONFLICT}' > deploy.yml", "--json", "--cap", "1", check=PYTEST)

    assert result.json["status"] == "escalated"
    assert "new merge conflict markers in deploy.yml" in result.stderr


@pytest.mark.long
@pytest.mark.parametrize(("check", "expected"), [(PYTEST, True), ("grep -q 'a + b' calc.py", False)])
def test_result_states_whether_check_has_per_test_results(project, check, expected):
    project.commit(SUITE)

    result = project.run(FIX, "--json", check=check)

    assert result.json["has_test_results"] is expected
    assert ("no per-test results" in result.stderr) is not expected
