"""Classification of a file's role in a test suite, from its path alone."""

import re

_LANGUAGES = {
    "py": "python",
    "go": "go",
    "rs": "rust",
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), "javascript"),
    **dict.fromkeys(("ts", "mts", "cts"), "typescript"),
    "tsx": "tsx",
}

# The patterns are not precompiled, so that a hook compiles only those that it uses.
_IGNORED = r"(^|/)(node_modules|__pycache__|site-packages|\.venv|\.git|\.tox|\.pytest_cache)/|^plan/|\.py[co]$"
_CONFIG = (
    r"(pyproject|\.?pytest|Cargo|\.?nextest)\.toml|(\.?pytest|tox)\.ini|setup\.cfg|\.coveragerc|package\.json"
    r"|(jest|vitest|vite|nyc)(\.[\w-]+)?\.(config|workspace)(\.[\w-]+)?\.([cm]?[jt]s|json)"
    r"|\.(mocha|nyc|c8)rc(\.([cm]?js|jsonc?|ya?ml))?|mocha\.opts"
)
_SNAPSHOT = (
    r"(^|/)(__\w*snapshots__|goldens?)/|\.(snap|ambr|golden)$|\.(approved|golden)\.\w+$"
    r"|(^|/)(tests?|testdata|__tests__)/(.*/)?((snapshots?|expected)/|expected[^/]*$|[^/]*[._]expected(\.\w+)?$)"
)
_TEST_DIRECTORY = r"(^|/)(tests?|__tests__|__mocks__|__fixtures__|testdata|e2e|\w+_tests)/"
_TEST_NAME = (
    r"conftest\.py|tests?\.(py|[cm]?js|ts)|test[_-].+\.(py|[cm]?[jt]s|rb|sh|c|cc|cpp|lua|R)|.+\.bats"
    r"|.+[._-](test|spec)\.([cm]?[jt]sx?|rb|sh|lua)|.+_tests?\.(py|go|c|cc|cpp|exs|dart)"
    r"|.+(Tests?|Spec)\.(java|kt|scala|groovy|cs|php|swift)|(jest|vitest)[.-]setup\.\w+|setupTests\.\w+"
)
_SPEC_CODE = r"(^|/)specs?/.*\.([cm]?[jt]sx?|rb)$"
_NON_TEST_NAME = (
    r"(?i:readme|license|changelog|agents|claude)(\.\w+)?|requirements.*\.(txt|in)|\..*|.*\.(log|lock|new|orig)"
    r"|[tj]sconfig.*\.json|package-lock\.json|go\.(mod|sum)|Dockerfile.*"
)


def is_guarded(path: str) -> bool:
    """Return whether `path` can affect the tests. Any Rust file can, because it may contain inline tests."""
    if re.search(_IGNORED, path):
        return False
    return path.endswith(".rs") or is_config(path) or is_test_or_support_file(path) or is_snapshot(path)


def is_source(path: str) -> bool:
    return get_language(path) is not None and not re.search(_IGNORED, path)


def get_language(path: str) -> str | None:
    """Return the name of the grammar that parses `path`, or None if there is none."""
    _, dot, suffix = get_file_name(path).rpartition(".")
    return _LANGUAGES.get(suffix) if dot else None


def is_config(path: str) -> bool:
    return bool(re.fullmatch(_CONFIG, get_file_name(path)))


def is_snapshot(path: str) -> bool:
    """Return whether `path` is expected output. Code next to golden files is not, unless its path marks it so."""
    if get_language(path) and not re.search(r"__\w*snapshots__/|[._](approved|golden|expected)\.\w+$", path):
        return False
    return bool(re.search(_SNAPSHOT, path))


def is_test_or_support_file(path: str) -> bool:
    """Return whether `path` is a test file, or a helper or data file in a test directory."""
    name = get_file_name(path)
    if re.fullmatch(_NON_TEST_NAME, name):
        return False
    return bool(re.search(_TEST_DIRECTORY, path) or has_test_name(path) or re.search(_SPEC_CODE, path))


def has_test_name(path: str) -> bool:
    return bool(re.fullmatch(_TEST_NAME, get_file_name(path)))


def is_rust_test_file(path: str) -> bool:
    return bool(re.search(r"(^|/)tests/.*\.rs$|(^|/|_)tests?\.rs$", path))


def get_file_name(path: str) -> str:
    return path.rpartition("/")[2]
