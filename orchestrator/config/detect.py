"""Detection of a project's check and setup commands, from the files in its root or in one of its packages."""

import json
import re
import shlex
from pathlib import Path

from orchestrator.system.files import read_text

_CHECK_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "pom.xml": "mvn -q test",
    "gradlew": "./gradlew test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
}
_NODE_RUNNER_BY_FILE = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
_PYTEST_PREFIX_BY_FILE = {"uv.lock": "uv run ", "poetry.lock": "poetry run ", ".venv/bin/pytest": ".venv/bin/"}
_SETUP_BY_FILE = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "uv.lock": "uv sync --frozen",
    "poetry.lock": "poetry install",
    "Pipfile.lock": "pipenv sync --dev",
    "Gemfile.lock": "bundle install",
    "composer.lock": "composer install",
    "mix.lock": "mix deps.get",
}
_PYTEST_GLOBS = ("pytest.ini", "conftest.py", "test_*.py", "test*/test_*.py", "test*/*/test_*.py", "test*/*_test.py")


def detect_check(root: Path, directory: str = ".") -> str | None:
    """Return the command that runs the tests of the package in `directory` under `root`, or None."""
    package = root / directory
    if re.search(r"^test\s*:", read_text(package / "Makefile") or "", re.M):
        return "make test"
    if _has_test_script(package / "package.json"):
        runner = _find_by_marker_file(_NODE_RUNNER_BY_FILE, package, root) or "npm"
        return f"{runner} test"
    if _is_pytest_project(package):
        prefix = _find_by_marker_file(_PYTEST_PREFIX_BY_FILE, package, root) or ""
        if prefix.startswith(".venv") and not (package / ".venv").exists():
            prefix = "../" * len(Path(directory).parts) + prefix
        return f"{prefix}pytest -q"
    return _find_by_marker_file(_CHECK_BY_FILE, package)


def detect_setup(root: Path, directory: str = ".") -> str | None:
    """Return the command, to be run in `root`, that installs the locked dependencies of `directory`, or None."""
    if directory != "." and (command := _find_by_marker_file(_SETUP_BY_FILE, root / directory)):
        return f"cd {shlex.quote(directory)} && {command}"
    return _find_by_marker_file(_SETUP_BY_FILE, root)


def find_enclosing_package(start: Path, root: Path) -> str:
    """Return the nearest directory at or above `start` that has a detectable check, relative to `root`."""
    for candidate in (start, *start.parents):
        if candidate == root or not candidate.is_relative_to(root) or candidate.name in ("test", "tests"):
            continue
        directory = candidate.relative_to(root).as_posix()
        if detect_check(root, directory):
            return directory
    return "."


def _find_by_marker_file(value_by_file: dict[str, str], *directories: Path) -> str | None:
    """Return the value for the first file of `value_by_file` that exists, searching `directories` in order."""
    for directory in directories:
        for file_name, value in value_by_file.items():
            if (directory / file_name).exists():
                return value
    return None


def _is_pytest_project(package: Path) -> bool:
    if any(any(package.glob(pattern)) for pattern in _PYTEST_GLOBS):
        return True
    return "pytest" in (read_text(package / "pyproject.toml") or "")


def _has_test_script(manifest: Path) -> bool:
    try:
        return "no test specified" not in json.loads(read_text(manifest) or "")["scripts"]["test"]
    except (ValueError, KeyError, TypeError):
        return False
