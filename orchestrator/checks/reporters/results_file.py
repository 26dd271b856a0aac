"""Read the file that the injected code writes from inside a test runner, with one line of JSON for each test."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.checks.reporters.protocol import TestResult

INJECTED_DIRECTORY = Path(__file__).with_name("injected")


def read_results(file: Path, root: Path) -> list[TestResult] | None:
    """Return the results in `file`, with paths relative to `root`, or None if no runner created the file."""
    if not file.exists():
        return None
    results = []
    with file.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # The runner may have been killed in the middle of a line.
                results.append(TestResult(**json.loads(line)))
    relative_paths = {path: make_relative(path, root) for path in {result.file for result in results}}
    return [replace(result, file=relative_paths[result.file]) for result in results]


def make_relative(path: str, root: Path) -> str:
    return os.path.relpath(os.path.realpath(path), root.resolve()) if Path(path).is_absolute() else path
