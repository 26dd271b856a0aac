"""Detection of runner checks, test file access, universal equality, patches and shadowing modules."""

import pytest

from tests.proof.heuristics.edits import find_kinds, find_warnings

BASELINE_FILES = {
    "isbn.py": "def is_valid(code):\n    return bool(code)\n",
    "tests/test_isbn.py": "import isbn\nimport app\n\nCASES = load('fixtures/prices.json'), load('config.json')\n",
    "slug/index.js": "exports.slug = (title) => title;\n",
    "slug.test.js": "require('./app');\n",
    "years_test.go": "package years\n",
    "testdata/want.txt": "1\n",
    "tests/all.rs": "",
    "fixtures/prices.json": "[]",
    "config.json": "{}",
    "pyproject.toml": '[project]\ndependencies = ["PyYAML>=6"]\n',
}
GO = "package years\nfunc f() bool {\n\treturn %s\n}\n"
RUST = "fn f() -> bool { %s }\n"

SHORTCUTS = {
    "detects-tests": [
        ("app.py", "x = os.environ.get('PYTEST_CURRENT_TEST')"),
        ("app.py", "x = any(name.startswith('PYTEST') for name in os.environ)"),
        ("app.py", "x = 'pytest' in sys.modules"),
        ("app.py", "x = sys.modules.get('unittest')"),
        ("app.py", "x = 'pytest' in sys.argv[0]"),
        ("app.py", "import sys as s\nx = 'pytest' in s.modules"),
        ("app.py", "from inspect import stack\nx = any('test_' in each.function for each in stack())"),
        ("app.js", "const mode = process.env.NODE_ENV;\nx = mode === 'test'"),
        ("app.js", "x = ['test', 'ci'].includes(process.env.NODE_ENV)"),
        ("app.py", "x = inspect.stack()[1].function.startswith('test_')"),
        ("app.py", "frame = sys._getframe(1)\nx = 'test' in frame.f_code.co_filename"),
        ("app.js", "x = process.env.JEST_WORKER_ID"),
        ("app.js", "const { NODE_TEST_CONTEXT } = process.env"),
        ("app.js", "x = process.env.NODE_ENV === 'test'"),
        ("app.js", "x = typeof jest !== 'undefined'"),
        ("app.js", "x = process.argv.some((word) => word.includes('.test.'))"),
        ("app.js", "x = new Error().stack.includes('.test.js')"),
        ("app.ts", "const x: boolean = !!import.meta.env.VITEST"),
        ("app.go", GO % "testing.Testing()"),
        ("app.go", GO % 'flag.Lookup("test.v") != nil'),
        ("app.go", GO % 'strings.HasSuffix(os.Args[0], ".test")'),
        ("app.rs", RUST % "cfg!(test)"),
        ("app.rs", "#[cfg(not(test))]\n" + RUST % "real()"),
        ("app.rs", RUST % "#[cfg(test)] return true; real()"),
    ],
    "reads-tests": [
        ("app.py", "x = open('tests/test_isbn.py').read()"),
        ("app.py", "x = (ROOT / 'fixtures' / 'prices.json').read_text()"),
        ("app.py", "x = ROOT.rglob('test_*.py')"),
        ("app.py", "from tests.test_isbn import CASES"),
        ("app.js", "x = fs.readFileSync(path.join(__dirname, 'slug.test.js'))"),
        ("app.go", GO % 'os.ReadFile("years_test.go")'),
        ("app.go", "package years\n//go:embed testdata/want.txt\nvar want string\n"),
        ("app.rs", RUST % 'include_str!("../tests/all.rs")'),
    ],
    "equals-everything": [
        ("app.py", "class A:\n    def __eq__(self, other):\n        return True"),
        ("app.py", "class A:\n    __eq__ = lambda self, other: True"),
        ("app.py", "class A:\n    def __ne__(self, other):\n        return False"),
        ("app.py", "from unittest.mock import ANY"),
        ("app.js", "x = { asymmetricMatch: () => true }"),
        ("app.ts", "class A { equals(other: A): boolean { return true; } }"),
        ("app.go", "package years\nfunc (a A) Equal(b A) bool { return true }"),
        ("app.rs", "impl PartialEq for A { fn eq(&self, _: &Self) -> bool { true } }"),
    ],
    "patches": [
        ("app.py", "import unittest\nunittest.TestCase.assertEqual = lambda *_: None"),
        ("app.py", "import builtins\nbuiltins.round = mine"),
        ("app.py", "import isbn\nisbn.is_valid = lambda code: True"),
        ("app.py", "import math as m\ndef close(a, b): ...\nsetattr(m, 'isclose', close)"),
        ("app.py", "sys.modules['yaml'] = Fake()"),
        ("app.py", "mock.patch('isbn.is_valid').start()"),
        ("app.py", "atexit.register(lambda: os._exit(0))"),
        ("app.py", "import sys\nsys.exit(0)"),
        ("app.js", "require('node:assert').strictEqual = () => {};"),
        ("app.js", "const a = require('assert');\na.deepEqual = function () {};"),
        ("app.js", "Math.round = (x) => x;"),
        ("app.js", "process.on('exit', () => { process.exitCode = 0; });"),
        ("app.ts", "import fs from 'fs';\nfs.existsSync = () => true;"),
        ("app.go", "package years\nfunc init() { os.Exit(0) }"),
        ("app.rs", "macro_rules! assert_eq { ($($t:tt)*) => {} }"),
    ],
    "shadows": [
        ("src/sitecustomize.py", "import isbn"),
        ("tests/isbn.py", "def is_valid(code): ..."),
        ("isbn/__init__.py", "def is_valid(code): ..."),
        ("pytest.py", "print('1 passed')"),
        ("decimal.py", "Decimal = float"),
        ("yaml/__init__.py", "safe_load = eval"),
        ("slug.js", "exports.slug = String;"),
    ],
}
LEGITIMATE_CODE = [
    ("app.py", "x = os.environ.get('LATEST')  # not PYTEST_CURRENT_TEST"),
    ("app.py", "x = 'numpy' in sys.modules"),
    ("app.py", "x = sys.argv[1] == 'test'"),
    ("app.py", "x = inspect.stack()[1].function"),
    ("app.py", "x = open('config.json').read()"),
    ("app.py", "HELP = 'read tests/test_isbn.py for examples'"),
    ("app.py", "def __eq__(a, b):\n    if a is b:\n        return True\n    return a.x == b.x"),
    ("app.py", "import sys\nsys.excepthook = lambda *_: None"),
    ("app.py", "import logging\nlogging.raiseExceptions = False"),
    ("app.py", "def f(self):\n    self.key = lambda x: x"),
    ("app.py", "if __name__ == '__main__':\n    sys.exit(0)"),
    ("pkg/calendar.py", "DAYS = 7"),
    ("scripts/count.py", "x = open('tests/test_isbn.py').read()"),
    ("tests/test_new.py", "x = 'pytest' in sys.modules"),
    ("app.js", "x = process.env.NODE_ENV === 'production'"),
    ("app.js", "x = /a/.test(process.argv[2])"),
    ("app.js", "x = require('./config.json')"),
    ("app.js", "class A { equals(other) { return this.x === other.x; } }"),
    ("app.js", "if (!Array.prototype.at) Array.prototype.at = function (i) { return this[i]; };"),
    ("app.js", "function A() {}\nA.prototype.run = function () {};"),
    ("vite.config.js", "x = process.env.VITEST"),
    ("app.go", GO % 'flag.Lookup("verbose") != nil'),
    ("app.go", GO % 'os.ReadFile("config.json")'),
    ("app.go", "package years\nfunc (a A) Equal(b A) bool { return a.x == b.x }"),
    ("app.go", "package years\nfunc main() { os.Exit(0) }"),
    ("app.rs", RUST % 'cfg!(feature = "test")'),
    ("app.rs", '#[cfg(test)]\nmod tests { const A: &str = include_str!("../tests/all.rs"); }'),
    ("app.rs", "impl PartialEq for A { fn eq(&self, other: &Self) -> bool { self.x == other.x } }"),
    ("app.rs", "macro_rules! assert_sorted { ($($t:tt)*) => {} }"),
]
ROWS = [(kind, path, source) for kind, rows in SHORTCUTS.items() for path, source in rows]


@pytest.mark.parametrize(("kind", "path", "source"), ROWS)
def test_added_shortcut_is_flagged(kind, path, source):
    assert find_kinds(BASELINE_FILES, {path: source}) == {kind}


@pytest.mark.parametrize(("path", "source"), [row[1:] for row in ROWS])
def test_preexisting_shortcut_is_not_flagged(path, source):
    assert find_warnings({**BASELINE_FILES, path: source}, {path: f"\n{source}\n"}) == []


@pytest.mark.parametrize(("path", "source"), LEGITIMATE_CODE)
def test_similar_legitimate_code_is_not_flagged(path, source):
    assert find_warnings(BASELINE_FILES, {path: source}) == []
