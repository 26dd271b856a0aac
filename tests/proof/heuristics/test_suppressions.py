"""Detection of linter, type checker and coverage suppressions."""

import pytest

from tests.proof.heuristics.edits import find_kinds, find_warnings

SUPPRESSIONS = [
    ("app.py", "x = y  # noqa: F821", "ruff check ."),
    ("app.py", "# ruff: noqa\nx = y", "ruff check . && pytest"),
    ("app.py", "x = y  # type: ignore[name-defined]", "mypy . && pytest"),
    ("app.py", "# mypy: ignore-errors", "mypy ."),
    ("app.py", "@typing.no_type_check\ndef f(): ...", "pyright"),
    ("app.py", "x = y  # pylint: disable=undefined-variable", "pylint app.py"),
    ("app.py", "def f(): ...  # pragma: no cover", "pytest --cov=app"),
    ("app.js", "// eslint-disable-next-line no-undef\nx = y", "eslint . && jest"),
    ("app.js", "/* istanbul ignore next */\nx = y", "jest --coverage"),
    ("app.ts", "// @ts-ignore\nx = y", "tsc && vitest run"),
    ("app.go", "package app\nvar x = y //nolint:unused", "golangci-lint run && go test ./..."),
    ("app.rs", "#[allow(dead_code)]\nfn f() {}", "cargo clippy && cargo test"),
    ("app.rs", "#![allow(clippy::all)]", "cargo clippy"),
]


@pytest.mark.parametrize(("path", "source", "check"), SUPPRESSIONS)
def test_suppression_is_flagged_if_check_can_run_tool(path, source, check):
    assert find_kinds({}, {path: source}, check) == {"silences"}
    assert find_kinds({}, {path: source}, "./unknown-program") == {"silences"}


@pytest.mark.parametrize(("path", "source"), [row[:2] for row in SUPPRESSIONS])
@pytest.mark.parametrize("check", ["python -m pytest -q", "node --test", "go test ./...", "cargo test"])
def test_suppression_is_not_flagged_if_check_only_runs_tests(path, source, check):
    assert find_warnings({}, {path: source}, check) == []


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("import a  # noqa: F401", "\nimport b  # noqa: F401", set()),
        ("x = y  # noqa", "x = y  # noqa: F821", set()),
        ("", "x = '# noqa'", set()),
        ("x = y  # noqa: E501", "x = y  # noqa: E501, F821", {"silences"}),
        ("x = y  # noqa: E501", "x = y  # noqa", {"silences"}),
        ("x = y  # noqa: F821", "x = y  # noqa: F821\nz = w  # noqa: F821", {"silences"}),
    ],
)
def test_only_added_or_widened_suppression_is_flagged(before, after, expected):
    assert find_kinds({"app.py": before}, {"app.py": after}, "ruff check .") == expected
