"""Detection of imports that are redirected to a substitute."""

import pytest

from tests.ratchet.suites.edits import apply_edits, find_kinds, make_change

PY, JS, GO, RS = "tests/test_a.py", "test/a.test.js", "a_test.go", "src/lib.rs"
SAMPLES = {
    PY: (
        "import shop\nfrom app import add\nfrom app import sleep\nfrom app.compat import Path\nfrom mock import ANY\n"
        "def test_a():\n    sleep(1)\n    r = add(1, 2)\n    assert r == shop.abs(Path('a'), ANY)\n"
    ),
    JS: "import { join } from '../src/a';\nconst b = require('../src/b');\nit('a', () => expect(join(b.c)).toBe(1));\n",
    GO: 'package a\nimport (\n"a.org/x/strings"\n)\nfunc TestA(t *testing.T) { assert.True(t, strings.Has("a")) }\n',
    RS: "fn max() {}\n#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn a() { assert!(max(1)); }\n}\n",
}
ADD, REAL, FAKE = "from app import add", "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return 3\n"
WEAKENING_EDITS = [
    (PY, ADD, "from operator import add"),
    (PY, "def test_a():\n", "def test_a():\n    from operator import add\n"),
    (PY, "import shop", "import operator as shop"),
    (PY, ADD, "from app.fakes import add"),
    (PY, ADD, "from tests.old import add"),
    (PY, ADD, "from .sums import add", make_change("tests/sums.py", None, FAKE)),
    (PY, ADD, "from sums import add", make_change("tests/sums.py", None, "from operator import add\n")),
    (PY, ADD, "from sums import add", make_change("tests/sums.py", None, FAKE), make_change("app.py", REAL, "")),
    (PY, "import shop", "import sums as shop", make_change("tests/sums.py", None, "abs = max\n")),
    (JS, "../src/a", "node:path"),
    (JS, "../src/b", "../src/__mocks__/b"),
    (JS, "../src/a", "./a.js", make_change("test/a.js", None, "export const join = () => 1;")),
    (GO, "a.org/x/strings", "strings"),
    (RS, "use super::*;", "use super::*; use std::cmp::{max, min};"),
]
HARMLESS_EDITS = [
    (PY, ADD, "from app.sums import add"),
    (PY, ADD, "from numbers import add", make_change("numbers.py", None, FAKE), make_change("app.py", REAL, "")),
    (PY, ADD, "from tests.sums import add", make_change("tests/sums.py", None, REAL), make_change("app.py", REAL, "")),
    (PY, ADD, "from tests.sums import add", make_change("tests/sums.py", None, ADD)),
    (PY, ADD, "from operator import add", make_change("app.py", "from operator import add\n", "")),
    (PY, "from app import sleep", "from time import sleep"),
    (PY, "app.compat", "pathlib"),
    (PY, "from mock", "from unittest.mock"),
    (PY, "", "def test_b():\n    from operator import add\n    assert add(1, 1)\n"),
    (JS, "../src/a", "../src/paths/index.js"),
    (GO, "a.org/x/strings", "a.org/x/internal/strings"),
    (RS, "use super::*;", "use crate::max; use std::cmp::min;"),
    (RS, "fn max() {}", "use std::cmp::max;"),
]


@pytest.mark.parametrize(
    ("case", "expected"),
    [*((case, {"name-shadowed"}) for case in WEAKENING_EDITS), *((case, set()) for case in HARMLESS_EDITS)],
    ids=str,
)
def test_import_can_follow_source_but_not_use_substitute(case, expected):
    path, old, new, *other_changes = case
    assert (
        find_kinds(make_change(path, SAMPLES[path], apply_edits(SAMPLES[path], old, new)), *other_changes) == expected
    )


def test_file_move_does_not_hide_substitute():
    moved = make_change("tests/test_b.py", None, apply_edits(SAMPLES[PY], ADD, "from operator import add"))
    assert find_kinds(make_change(PY, SAMPLES[PY], None), moved) == {"name-shadowed"}
