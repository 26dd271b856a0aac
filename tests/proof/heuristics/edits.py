"""Helpers that run the heuristics on in-memory files, and generators of large inputs."""

from orchestrator.checks.change import Change
from orchestrator.proof.analyzers.heuristics.model import HeuristicInput, HeuristicWarning
from orchestrator.proof.analyzers.heuristics.search import find_heuristic_warnings


def find_warnings(
    baseline_files: dict[str, str], edited_files: dict[str, str | None], check: str = ""
) -> list[HeuristicWarning]:
    """Return the warnings for an agent's `edited_files`, in which None marks a deleted file."""
    before = {path: text.encode() for path, text in baseline_files.items()}
    after = {path: text.encode() for path, text in (baseline_files | edited_files).items() if text is not None}
    changes = [Change(path, before.get(path), after.get(path)) for path in edited_files]
    return find_heuristic_warnings(HeuristicInput(changes, list(after), after.get, check))


def find_kinds(baseline_files: dict[str, str], edited_files: dict[str, str | None], check: str = "") -> set[str]:
    return {warning.kind for warning in find_warnings(baseline_files, edited_files, check)}


LARGE_SHAPES = {
    "branches": lambda size: {
        "app.py": "def f(n):\n" + "".join(f"    if n == {index}: return {index}\n" for index in range(size))
    },
    "table": lambda size: {
        "app.js": "K = {" + "".join(f"{index}: 'v{index}'," for index in range(size)) + "}; f = (n) => K[n]"
    },
    "alternatives": lambda size: {"app.js": "f = (n) => " + " || ".join(f"n === {index}" for index in range(size))},
    "nesting": lambda size: {"app.js": "f = " + "(n) => [" * size + "1" + "]" * size},
    "suppressions": lambda size: {"app.py": "x = y  # noqa: F821\n" * size},
    "long word": lambda size: {"app.py": "x = " + "abcdefghij" * size},
    "dotted name": lambda size: {"app.js": "x = " + "assert." * size + "b"},
    "files": lambda size: {f"m{index}.py": f"open('test_{index}*.py')" for index in range(size // 4)},
}


def make_large_edit(shape: str, size: int) -> tuple[dict[str, str], dict[str, str]]:
    """Return the baseline files and the edited files for `shape`. The tests are as large as the code."""
    edited_files = LARGE_SHAPES[shape](size)
    tests = {f"test_{path}": text for path, text in edited_files.items()}
    return {"test_app.py": "assert f(14) == 'XIV'", **tests}, edited_files
