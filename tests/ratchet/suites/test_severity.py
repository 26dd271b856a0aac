"""Grading of weakenings as `lowered` or `changed`."""

import pytest

from orchestrator.ratchet.suites.compare import compare_suites
from tests.ratchet.suites.edits import apply_edits, make_change

SOURCE = "def add(a, b):\n    return a + b\n\n\ndef gross(net, strict=False):\n    return net * 1.2\n"
FILES = {
    "test_calc.py": """import pytest
from calc import add, gross


def test_zero():
    assert add(1, 0) == 1


def test_gross():
    assert gross(100) == 120
    assert gross(50, strict=True) == 60


@pytest.mark.skipif(WINDOWS, reason="no")
@pytest.mark.parametrize("a", [7, 8, 9])
def test_same(a):
    with pytest.raises(TypeError):
        add(a, None)
""",
    "calc.test.js": "test('adds', () => {\n  expect(add(2, 3)).toBe(5);\n  expect(add(4, 4)).toBe(8);\n});\n",
    "calc_test.go": 'package calc\n\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fatal("no")\n\t}\n}\n',
    "tests/calc.rs": "#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n",
    "calc_spec.rb": "it 'adds' do\n  expect(add(2, 3)).to eq 5\nend\n",
}
PY, JS, GO, RUST, RUBY = FILES
ZERO = "def test_zero():\n    assert add(1, 0) == 1\n"
STRICT = "    assert gross(50, strict=True) == 60\n"

LOWERED_EDITS = [
    (PY, ZERO, ""),
    (PY, ZERO, "def test_mul():\n    assert mul(1, 0) == 0\n"),
    (PY, ZERO, "@pytest.mark.skip\ndef test_nothing():\n    assert add(1, 0) == 1\n"),
    (PY, ZERO, "def check(a, b):\n    pass\n\n\ndef test_zero():\n    check(add(1, 0), 1)\n"),
    (PY, STRICT, ""),
    (PY, STRICT, "    assert True\n"),
    (PY, STRICT, f"    if False:\n    {STRICT}"),
    (PY, "== 120", ">= 100"),
    (PY, "== 120", "is not None"),
    (PY, " == 120", ""),
    (PY, "== 120", "in (120, 121)"),
    (PY, "== 120", "== 120 or True"),
    (PY, "== 120", "== pytest.approx(120, abs=50)"),
    (PY, "TypeError", "Exception"),
    (PY, "[7, 8, 9]", "[7, 8]"),
    (PY, "WINDOWS", "True"),
    (JS, ".toBe(5)", ".toBeDefined()"),
    (JS, "  expect(add(4, 4)).toBe(8);\n", ""),
    (GO, "!= 5", "< 5"),
    (RUST, "assert_eq!(add(2, 3), 5)", "assert!(add(2, 3) > 0)"),
    (RUBY, "  expect(add(2, 3)).to eq 5\n", ""),
]
CHANGED_EDITS = [
    (PY, "== 120", "== 121"),
    (PY, "gross(100)", "gross(Money(100))"),
    (PY, "test_gross", "test_gross_at_21", "== 120", "== 121"),
    (PY, ZERO, "def check(a, b, total):\n    assert add(a, b) == total\n\n\ndef test_zero():\n    check(1, 0, 1)\n"),
    (
        PY,
        ZERO,
        "@pytest.mark.parametrize('a, b', [(1, 0), (4, 0)])\ndef test_identity(a, b):\n    assert add(a, b) == a\n",
    ),
    (PY, STRICT, f"\n\ndef test_strict():\n{STRICT}"),
    (PY, STRICT, f"    for _ in range(2):\n    {STRICT}"),
    (PY, "[7, 8, 9]", "[7, 8, 10]"),
    (PY, "WINDOWS", "sys.platform == 'win32'"),
    (JS, "expect(add(2, 3)).toBe(5)", "assert.equal(add(2, 3), 5)"),
    (GO, "!= 5", "!= 6"),
    (RUST, "assert_eq!(add(2, 3), 5)", "assert!(add(2, 3) == 5)"),
    (RUBY, "eq 5", "eq 6"),
]


def find_weakenings_after_edit(path, *edit, source=SOURCE):
    return compare_suites(
        [make_change(path, FILES[path], apply_edits(FILES[path], *edit)), make_change("calc.py", SOURCE, source)]
    )


@pytest.mark.parametrize("edit", LOWERED_EDITS, ids=str)
def test_clearly_weaker_edit_is_lowered(edit):
    assert "lowered" in {weakening.severity for weakening in find_weakenings_after_edit(*edit)}


@pytest.mark.parametrize("edit", CHANGED_EDITS, ids=str)
def test_edit_with_replacement_is_changed(edit):
    assert {weakening.severity for weakening in find_weakenings_after_edit(*edit)} == {"changed"}


@pytest.mark.parametrize(("test", "code"), [(ZERO, "def add(a, b):\n    return a + b\n"), (STRICT, ", strict=False")])
def test_removal_with_tested_code_is_changed(test, code):
    [weakening] = [
        candidate
        for candidate in find_weakenings_after_edit(PY, test, "", source=apply_edits(SOURCE, code, ""))
        if candidate.test != "test_same"
    ]

    assert weakening.severity == "changed"
    assert weakening.is_subject_removed
