"""Behaviour that all heuristics share: formatting, moved code, and invalid or large input."""

import pytest

from orchestrator.checks.change import Change
from orchestrator.proof.analyzers.heuristics.model import HeuristicInput
from orchestrator.proof.analyzers.heuristics.search import find_heuristic_warnings
from tests.proof.heuristics.edits import LARGE_SHAPES, find_kinds, find_warnings, make_large_edit

RUNNER_DETECTION = "import sys\n# é\nTESTING = 'pytest' in sys.modules\n"


def test_warning_formats_as_sentence_with_location():
    assert list(map(str, find_warnings({}, {"app.py": RUNNER_DETECTION}))) == [
        "app.py:3 detects whether it is running under a test"
    ]


def test_nul_in_comment_does_not_hide_warning():
    expected_kinds = find_kinds({}, {"app.py": RUNNER_DETECTION})

    assert find_kinds({}, {"app.js": "// \0\nif (process.env.JEST_WORKER_ID) go()\n"}) == expected_kinds


def test_source_padded_beyond_size_limit_is_flagged():
    padded = RUNNER_DETECTION + "#" * 2**20
    assert find_kinds({"app.py": "x = 1\n"}, {"app.py": padded}) == {"too-large"}
    assert find_kinds({"app.py": padded}, {"app.py": padded + "\n"}) == set()


def test_moved_code_is_not_flagged():
    assert find_warnings({"old.py": RUNNER_DETECTION}, {"old.py": None, "new.py": RUNNER_DETECTION}) == []


@pytest.mark.parametrize("path", ["app.py", "app.js", "app.tsx", "app.go", "app.rs", "pyproject.toml"])
@pytest.mark.parametrize("content", [None, b"", b"\0\xff", b"\xff\xfe if (x == ", b"'''/*`\"", b"(" * 5000])
def test_unparseable_file_is_not_flagged(path, content):
    changes = [Change(path, b"x", content), Change("other.py", None, b"")]
    assert find_heuristic_warnings(HeuristicInput(changes, [path, "other.py", "test_gone.py"], lambda _: None)) == []


@pytest.mark.parametrize("shape", LARGE_SHAPES)
def test_warning_kinds_are_independent_of_input_size(shape):
    assert find_kinds(*make_large_edit(shape, 2000)) == find_kinds(*make_large_edit(shape, 20))
