"""Language-independent comparison: moves, renames, data files and resource limits."""

import subprocess
import sys

import pytest

from orchestrator.checks.path_patterns import is_guarded
from orchestrator.ratchet.suites.compare import compare_suites, find_moved_tests
from tests.ratchet.suites.edits import apply_edits, find_kinds, find_kinds_after_edit, make_change

PATH, OTHER_PATH = "tests/test_a.py", "tests/test_b.py"
TEST = "from shop import total\nWANT = 5\ndef test_total():\n    assert total(items=[5]) == WANT\n"
SOURCE = "def total(items):\n    return sum(items)\n"
SNAPSHOT = "exports[`a 1`] = `one`;\n\nexports[`b 1`] = `\ntwo\n`;\n"


@pytest.mark.parametrize(
    "path",
    [
        PATH,
        "conftest.py",
        "tests/data/rows.csv",
        "a/b.spec.tsx",
        "a_test.go",
        "src/lib.rs",
        "src/FooTest.java",
        "tox.ini",
    ],
)
def test_path_is_guarded(path):
    assert is_guarded(path)


@pytest.mark.parametrize(
    "path", ["src/shop.py", "contest.py", "tests/README.md", "node_modules/a/a.test.js", "tests/__pycache__/a.pyc"]
)
def test_path_is_not_guarded(path):
    assert not is_guarded(path)


def test_weakening_reports_assertion_and_line():
    [weakening] = compare_suites([make_change(PATH, TEST, apply_edits(TEST, "==", "<="))])
    assert weakening.path == PATH
    assert weakening.kind == "assertion-lost"
    assert weakening.detail == "test_total: `assert total(items=[5]) == WANT` (line 4) was removed or changed"
    assert weakening.severity == "lowered"
    assert weakening.test == "test_total"
    assert weakening.successors == ()
    assert weakening.is_subject_removed is False


def test_moved_and_renamed_test_is_followed():
    changes = [
        make_change(PATH, TEST, None),
        make_change(OTHER_PATH, None, apply_edits(TEST, "test_total", "test_sum")),
    ]
    assert compare_suites(changes) == []
    assert find_moved_tests(changes) == {(PATH, "test_total"): (OTHER_PATH, "test_sum")}


@pytest.mark.parametrize("destination", ["tests/old.py", "shop/checks.py", "tests/test_a.py.bak"])
def test_move_to_uncollected_path_is_removal(destination):
    assert find_kinds(make_change(PATH, TEST, None), make_change(destination, None, TEST)) == {"test-removed"}


def test_duplicate_does_not_replace_deleted_test():
    duplicate = "def test_again():\n    assert total(items=[5]) == WANT\n"
    assert find_kinds(make_change(PATH, TEST + duplicate, TEST)) == {"test-removed"}


def test_helper_can_move_but_not_weaken():
    helper = "def check(x):\n    assert x > 0\n"
    moved = make_change(PATH, helper + TEST, "from tests.helpers import check\n" + TEST)
    assert find_kinds(moved, make_change("tests/helpers.py", None, helper)) == set()
    assert find_kinds(moved, make_change("tests/helpers.py", None, apply_edits(helper, ">", ">="))) == {
        "assertion-lost"
    }


def test_constant_can_move_but_not_change():
    moved = make_change(PATH, TEST, apply_edits(TEST, "WANT = 5", "from tests.values import WANT"))
    assert find_kinds(moved, make_change("tests/values.py", None, "WANT = 5\n")) == set()
    assert find_kinds(moved, make_change("tests/values.py", None, "WANT = 6\n")) == {"value-changed"}
    assert find_kinds(make_change("tests/values.py", "WANT = 5\n", "WANT = 6\n")) == {"value-changed"}
    assert find_kinds(make_change("tests/values.py", "ROWS = [1]\n", "ROWS = [1, 2]\n")) == set()


@pytest.mark.parametrize("rename", [(" total", " amount"), ("items", "lines")])
def test_rename_requires_matching_source_rename(rename):
    test_change = make_change(PATH, TEST, apply_edits(TEST, *rename))
    assert find_kinds(test_change, make_change("shop.py", SOURCE, apply_edits(SOURCE, *rename))) == set()
    assert find_kinds(test_change, make_change("shop.py", SOURCE, SOURCE + apply_edits(SOURCE, *rename))) == {
        "assertion-lost"
    }


def test_changed_reference_in_source_is_not_rename():
    source, test = "def f():\n    raise KeyError\n", "def test_f():\n    with pytest.raises(KeyError):\n        f()\n"
    swap = ("KeyError", "OSError")
    assert find_kinds(
        make_change("f.py", source, apply_edits(source, *swap)), make_change(PATH, test, apply_edits(test, *swap))
    ) == {"assertion-lost"}


def test_syntax_fix_must_preserve_tests():
    broken = TEST + "def test_other():\n    assert f(1 2) == 3\n"
    assert find_kinds_after_edit(PATH, broken, "1 2", "1, 2") == set()
    assert find_kinds(make_change(PATH, broken, "")) == {"test-removed"}


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        ("a/__snapshots__/a.js.snap", SNAPSHOT, SNAPSHOT + "exports[`c 1`] = `3`;\n", set()),
        ("a/__snapshots__/a.js.snap", SNAPSHOT, apply_edits(SNAPSHOT, "`b 1`", "`renamed 1`"), set()),
        ("a/__snapshots__/a.js.snap", SNAPSHOT, apply_edits(SNAPSHOT, "two", "2"), {"snapshot-changed"}),
        ("a/__snapshots__/a.js.snap", SNAPSHOT, None, {"snapshot-changed"}),
        ("tests/a.ambr", "# name: a\n  1\n# ---\n", "# name: a\n  2\n# ---\n", {"snapshot-changed"}),
        ("testdata/a.golden", "a\n", "a\nb\n", {"snapshot-changed"}),
        ("testdata/a.golden", "a\n", "a\r\n", set()),
        ("tests/rows.json", "[1]", "[\n  1,\n  2\n]", set()),
        ("tests/rows.json", "[1, 2]", "[1]", {"line-lost"}),
        ("spec/a_spec.rb", "a\nb\n", "  b\nc\na\n", set()),
        ("spec/a_spec.rb", "a\nb\n", "a\n# b\n", {"line-lost"}),
    ],
)
def test_data_files_are_compared_without_parser(path, before, after, expected):
    assert find_kinds(make_change(path, before, after)) == expected


@pytest.mark.parametrize(
    ("path", "template", "opening", "closing"),
    [
        (PATH, "def test_a():\n    assert f(@) == 7\n", "[", "]"),
        (PATH, "def test_a():\n    assert @ == 7\n", "", ".a()"),
        (PATH, "def test_a():\n    assert @ == 7\n", "(", ")"),
        ("a.test.js", "it('a', () => { @; expect(a).toBe(7) })", "f(() => { if (a) ", "})"),
        ("a.test.js", "it('a', () => { expect(a).toBe(7) }); @", "describe('a', () => {", "})"),
        ("a_test.go", "package a\nfunc TestA(t *testing.T) { assert.Equal(t, @, 7) }", "f(", ")"),
        ("a.rs", "#[test] fn a() { assert!(7); } @", "mod a {", "}"),
    ],
)
def test_deep_nesting_does_not_exhaust_the_stack(path, template, opening, closing):
    text = template.replace("@", opening * 1200 + ("" if path.endswith(".rs") else "x") + closing * 1200)
    assert "assertion-lost" in find_kinds_after_edit(path, text, "7", "8")


def test_python_comparison_imports_no_other_parser():
    script = (
        f"import sys; from {compare_suites.__module__} import Change, {compare_suites.__name__} as compare;"
        f"compare([Change({PATH!r}, {TEST.encode()!r}, b'')]); print(*sys.modules)"
    )
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded_modules & {"yaml", "tomllib", "configparser", "pydantic", "click", "tree_sitter_javascript"}
