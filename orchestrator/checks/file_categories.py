"""Classify changed files as tests, test infrastructure or source.

Tests and test infrastructure together are the test baseline, which judges the work. Source is what gets judged.
"""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import PurePosixPath

from orchestrator.checks import path_patterns
from orchestrator.checks.build_files import is_build_input_change, is_check_configuration
from orchestrator.checks.change import Change
from orchestrator.checks.entry_points import EntryPoints, find_entry_points
from orchestrator.checks.manifests import MANIFEST_NAMES, extract_test_settings
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import list_tree_entries

_TOOL_CONFIG_NAME = re.compile(
    r"\.?(ruff|mypy|pylintrc|flake8|isort|clippy|rustfmt|golangci|tox|tarpaulin|staticcheck)(\.(toml|ini|cfg|conf|ya?ml))?"
    r"|\.?(eslint|prettier|stylelint|oxlint|markdownlint|yamllint|shellcheck)(rc|ignore|\.config)?(\.\w+)?"
    r"|(pyrightconfig|biome|[tj]sconfig.*)\.jsonc?|(ava|playwright|cypress)\.config\.\w+|\.(git)?ignore|\.rspec"
)
_TEST_SUPPORT_PATH = re.compile(
    r"(^|/)(fixtures?|test[-_]?(data|cases|utils?|helpers?|support))/|(^|[/_])tests?\.rs$"
    r"|(^|/)t/.*\.t$|\.(feature|phpt)$"
)
_CODE_GLOBS = ("*.py", "*.go", "*.rs", "*.js", "*.cjs", "*.mjs", "*.jsx", "*.ts", "*.tsx")
_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".yml", ".yaml", ".xml", ".out")


class FileCategory(Enum):
    """The role of a file in a check."""

    TEST = auto()  # A test, or a fixture or helper of one.
    INFRASTRUCTURE = auto()  # A script that the check executes, or the configuration or build file of one of its tools.
    SOURCE = auto()


class FileClassifier:
    """Classifies the files that differ between `base_tree` and `head_tree`, for the check `commands`."""

    def __init__(self, repo: Repo, commands: Sequence[str], base_tree: str, head_tree: str) -> None:
        self._repo = repo
        self._commands = commands
        self._base_tree = base_tree
        self._head_tree = head_tree

    @cached_property
    def entry_points(self) -> EntryPoints:
        """The scripts that the check executes in either tree."""
        base = find_tree_entry_points(self._repo, self._base_tree, self._commands)
        head = find_tree_entry_points(self._repo, self._head_tree, self._commands)
        return base | head

    def classify_changes(self, changes: Collection[Change]) -> dict[str, FileCategory]:
        """Return the category of each path in `changes`."""
        added_source_paths = [
            change.path for change in changes if change.before is None and not is_test_file(change.path)
        ]
        categories = {change.path: self._classify_change(change, added_source_paths) for change in changes}
        data_paths = [
            path for path, category in categories.items() if category is FileCategory.SOURCE and _is_data_file(path)
        ]
        return categories | dict.fromkeys(self._find_fixtures(data_paths), FileCategory.TEST)

    def _classify_change(self, change: Change, added_source_paths: Collection[str]) -> FileCategory:
        path = change.path
        name = path_patterns.get_file_name(path)
        if name in MANIFEST_NAMES and not path_patterns.is_test_or_support_file(path):
            script_names = self.entry_points.package_scripts
            old_settings = extract_test_settings(name, change.before, script_names)
            new_settings = extract_test_settings(name, change.after, script_names)
            return FileCategory.SOURCE if old_settings == new_settings else FileCategory.INFRASTRUCTURE
        if is_check_configuration(path, self.entry_points):
            is_source = is_build_input_change(change, added_source_paths) and not is_test_file(path)
            return FileCategory.SOURCE if is_source else FileCategory.INFRASTRUCTURE
        if path in self.entry_points.files or path_patterns.is_config(path):
            return FileCategory.INFRASTRUCTURE
        if is_test_file(path):
            return FileCategory.TEST
        return FileCategory.INFRASTRUCTURE if _TOOL_CONFIG_NAME.fullmatch(name) else FileCategory.SOURCE

    def _find_fixtures(self, data_paths: Sequence[str]) -> list[str]:
        """Return the `data_paths` whose name or directory is referenced by tests and by no other code."""
        references = {path: _list_reference_strings(path) for path in data_paths}
        if not references:
            return []
        patterns = "\n".join({text for texts in references.values() for text in texts}).encode(errors="replace")
        options = ("-z", "-I", "--only-matching", "--fixed-strings", "-f", "-")
        output = self._repo.git(
            *("grep", *options, self._head_tree, "--", *_CODE_GLOBS),
            stdin=patterns,
            env={"GIT_LITERAL_PATHSPECS": "0"},
            codes=(0, 1),
        )
        test_references: set[str] = set()
        source_references: set[str] = set()
        for line in output.split("\n"):
            location, _, remainder = line.partition("\0")
            matched_text = remainder.rpartition("\0")[2]
            if is_test_file(location.partition(":")[2]):
                test_references.add(matched_text)
            else:
                source_references.add(matched_text)
        return [
            path
            for path, texts in references.items()
            if test_references.intersection(texts) and source_references.isdisjoint(texts)
        ]


def is_test_file(path: str) -> bool:
    """Return whether `path` names a test, a snapshot, a fixture or a test helper."""
    return (
        path_patterns.is_test_or_support_file(path)
        or path_patterns.is_snapshot(path)
        or bool(_TEST_SUPPORT_PATH.search(path))
    )


def find_tree_entry_points(repo: Repo, tree: str, commands: Sequence[str], *, is_metric: bool = False) -> EntryPoints:
    """Return what `commands` execute, reading scripts from the git `tree`."""

    @cache
    def list_files() -> dict[str, bool]:
        return {path: entry.startswith("100755") for path, entry in list_tree_entries(repo, tree).items()}

    def read_file(path: str) -> str | None:
        if path.startswith(("/", "..")) or path == "." or "\n" in path:
            return None
        content = repo.read_committed_file(tree, path)
        return None if content is None else decode_text(content)

    return find_entry_points(commands, read_file, list_files, is_metric=is_metric)


def _is_data_file(path: str) -> bool:
    return path.endswith(_DATA_SUFFIXES) and path_patterns.get_file_name(path) not in MANIFEST_NAMES


def _list_reference_strings(path: str) -> list[str]:
    """Return the strings by which code would refer to `path` or to its directory."""
    name = path_patterns.get_file_name(path)
    directory = PurePosixPath(path).parent.name
    if not directory:
        return [name]
    return [name, *(directory + suffix for suffix in ("'", '"', "/'", '/"', "/*"))]
