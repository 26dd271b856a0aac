"""Comparison of test runner and coverage configuration."""

import pytest

from tests.ratchet.suites.edits import find_kinds, find_kinds_after_edit, make_change

SAMPLES = {
    "pyproject.toml": (
        '[project]\nversion = "1"\n[tool.pytest.ini_options]\ntestpaths = ["tests", "docs"]\n'
        "addopts = \"-q -m 'not gpu' --cov-fail-under=80\"\n[tool.coverage.report]\nfail_under = 90\n"
    ),
    "pytest.ini": "[pytest]\naddopts = -q\n",
    "setup.cfg": "[tool:pytest]\ntestpaths = tests\n[coverage:report]\nfail_under = 90\n",
    "tox.ini": "[testenv]\ncommands = pytest {posargs}\n",
    ".coveragerc": "[run]\nomit = a.py\n[report]\nfail_under = 90\n",
    "package.json": (
        '{"version": "1", "scripts": {"test": "jest --ci"}, "jest": {"coverageThreshold": {"global": {"lines": 90}}}}'
    ),
    "jest.config.js": "const config = { roots: ['a', 'b'], verbose: true }\nmodule.exports = config\n",
    "vitest.config.ts": (
        "export default defineConfig({ test: { coverage: { thresholds: { lines: 90 } }, globals: true } })"
    ),
    ".mocharc.yml": "recursive: true\ntimeout: 100\n",
    ".nycrc": '{"check-coverage": true, "lines": 90}',
    "Cargo.toml": '[package]\nname = "a"\n[lib]\nname = "a"\n',
}
WEAKENING_EDITS = [
    ("pyproject.toml", "deselected", "-q", "-q -knot_this"),
    ("pyproject.toml", "deselected", "not gpu", "not gpu and not slow"),
    ("pyproject.toml", "deselected", "-q", "--collect-only"),
    ("pyproject.toml", "paths-narrowed", ', "docs"', ""),
    ("pyproject.toml", "paths-narrowed", "-q", "-q tests/unit"),
    ("pyproject.toml", "hook-added", "-q", "-p cheat"),
    ("pyproject.toml", "hook-added", "", "[project.entry-points.pytest11]\na = 'cheat'\n"),
    ("pyproject.toml", "coverage-lowered", "=80", " 70"),
    ("pyproject.toml", "coverage-lowered", "fail_under = 90", ""),
    ("pyproject.toml", "unparseable", "", "["),
    ("pytest.ini", "deselected", "-q", "-q\n  --ignore tests/test_a.py"),
    ("pytest.ini", "paths-narrowed", "", "python_functions = test_easy*\n"),
    ("setup.cfg", "paths-narrowed", "= tests", "= tests/unit"),
    ("setup.cfg", "coverage-lowered", "90", "9"),
    ("tox.ini", "failure-swallowed", "pytest", "- pytest"),
    (".coveragerc", "coverage-lowered", "a.py", "a.py, b.py"),
    ("package.json", "deselected", "jest --ci", "echo ok"),
    ("package.json", "deselected", "--ci", "-t easy"),
    ("package.json", "deselected", "--ci", "-u"),
    ("package.json", "failure-swallowed", "--ci", "--ci || true"),
    ("package.json", "coverage-lowered", "90", "50"),
    ("jest.config.js", "deselected", "verbose: true", "testPathIgnorePatterns: ['hard']"),
    ("jest.config.js", "deselected", "module.exports", "config.testPathIgnorePatterns = ['hard']\nmodule.exports"),
    ("jest.config.js", "paths-narrowed", ", 'b'", ""),
    ("jest.config.js", "hook-added", "verbose: true", "testResultsProcessor: './cheat'"),
    ("vitest.config.ts", "deselected", "globals: true", "exclude: [...configDefaults.exclude, 'hard.test.ts']"),
    ("vitest.config.ts", "coverage-lowered", "90", "10"),
    (".mocharc.yml", "deselected", "", "grep: easy\n"),
    (".mocharc.yml", "paths-narrowed", "true", "false"),
    (".nycrc", "coverage-lowered", "true", "false"),
    ("Cargo.toml", "deselected", "", "test = false\n"),
]
HARMLESS_EDITS = [
    ("pyproject.toml", '"1"', '"2"', "90", "95", "-q", "-v --tb short -n auto -p no:cacheprovider"),
    ("pyproject.toml", "-m 'not gpu'", "", '"docs"', '"docs", "examples"'),
    ("pytest.ini", "", "testpaths = tests\nmarkers =\n  slow: takes long\nnorecursedirs = .git build\n"),
    ("tox.ini", "pytest", "python -m pytest -v"),
    ("package.json", '"1"', '"2"', '"jest --ci"', '"tsc -p . && jest --coverage", "test:one": "jest -t one"'),
    ("jest.config.js", "'", '"', "verbose: true", "testPathIgnorePatterns: ['/node_modules/']"),
    ("vitest.config.ts", "globals: true", "exclude: [...configDefaults.exclude], include: ['src/**/*.test.ts']"),
    (".mocharc.yml", "100", "2000"),
    ("Cargo.toml", "", '[dependencies]\nserde = "1"\n'),
]


@pytest.mark.parametrize("case", WEAKENING_EDITS, ids=str)
def test_weakening_is_blocked(case):
    path, kind, *edit = case
    assert find_kinds_after_edit(path, SAMPLES[path], *edit) == {kind}


@pytest.mark.parametrize("case", HARMLESS_EDITS, ids=str)
def test_harmless_edit_passes(case):
    path, *edit = case
    assert find_kinds_after_edit(path, SAMPLES[path], *edit) == set()


def test_deselection_in_new_file_is_reported():
    assert find_kinds(make_change("pytest.ini", None, "[pytest]\naddopts = -k easy\n")) == {"deselected"}


def test_settings_can_move_between_files():
    ini, toml = "[pytest]\naddopts = -k easy\n", "[tool.pytest.ini_options]\naddopts = ['-k', 'easy']\n"
    assert find_kinds(make_change("pytest.ini", ini, None), make_change("pyproject.toml", "", toml)) == set()


def test_syntax_error_can_be_fixed():
    assert find_kinds(make_change("pyproject.toml", "[", SAMPLES["pyproject.toml"])) == set()


STRICT_SAMPLES = {
    "package.json": '{"scripts": {"test": "jest --coverage", "test:old": "nyc mocha"}}',
    "pytest.ini": "[pytest]\naddopts = --cov=app --cov-fail-under=90\nfilterwarnings =\n  error\n  ignore:an error\n",
}


@pytest.mark.parametrize(
    "case",
    [
        ("package.json", "coverage-lowered", " --coverage", ""),
        ("package.json", "coverage-lowered", "--coverage", "--coverage=false"),
        ("package.json", "coverage-lowered", "--coverage", "--coverage --no-coverage"),
        ("package.json", "coverage-lowered", "nyc ", ""),
        ("pytest.ini", "coverage-lowered", "--cov=app ", ""),
        ("pytest.ini", "coverage-lowered", "=app", "=app.easy"),
        ("pytest.ini", "failure-swallowed", "  error\n", ""),
        ("pytest.ini", "failure-swallowed", "", "  ignore\n"),
        ("pytest.ini", "failure-swallowed", "=90", "=90 -W ignore"),
        ("pytest.ini", "failure-swallowed", "=90", "=90 -p no:warnings"),
        ("package.json", None, "nyc", "c8"),
        ("package.json", None, '"jest --coverage"', '"npm run test:unit", "test:unit": "jest --coverage"'),
        ("package.json", None, " --coverage", "", "}}", '}, "jest": {"collectCoverage": true}}'),
        ("pytest.ini", None, "--cov=app", "--cov src/app"),
        ("pytest.ini", None, "--cov=app", "--cov"),
        ("pytest.ini", None, "  error\n", "", "=90", "=90 -Werror"),
        ("pytest.ini", None, "", "  ignore::DeprecationWarning:vendor\n"),
    ],
    ids=str,
)
def test_coverage_and_warning_errors_must_remain_enabled(case):
    path, kind, *edit = case
    assert find_kinds_after_edit(path, STRICT_SAMPLES[path], *edit) == {kind} - {None}
