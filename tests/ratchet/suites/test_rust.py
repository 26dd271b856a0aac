"""Comparison of Rust tests."""

import pytest

from tests.ratchet.suites.edits import find_kinds, find_kinds_after_edit, make_change

PATH = "src/lib.rs"
CODE = "const FACTOR: u32 = 2;\npub fn double(n: u32) -> u32 { assert!(n < 99); n * FACTOR }\n"
TESTS = """
    use super::*;

    #[test]
    fn doubles() {
        let want = 8;
        assert_eq!(double(4), want, "of four");
        for (n, twice) in vec![(1, 2), (2, FACTOR * 2)] {
            assert!(Some(n).map(|x| double(x)) == Some(twice));
        }
        match parse("1") {
            Ok(n) => assert_eq!(n, 1),
            Err(_) => panic!("unread"),
        }
    }

    #[test]
    #[should_panic(expected = "99")]
    fn refuses() { double(100); }
"""
SAMPLE = f"{CODE}#[cfg(test)]\nmod tests {{{TESTS}}}\n"
WANT = "        let want = 8;\n"

WEAKENING_EDITS = {
    "attribute removed": ("test-removed", "#[test]\n    fn doubles", "fn doubles"),
    "assertion": ("assertion-lost", "assert_eq!(n, 1)", "()"),
    "panic": ("assertion-lost", 'panic!("unread")', "{}"),
    "any panic": ("assertion-lost", '(expected = "99")', ""),
    "value": ("value-changed", "want = 8", "want = 9"),
    "rebound": ("value-changed", WANT, WANT + "let want = double(4);\n"),
    "row": ("case-lost", "(1, 2), ", ""),
    "ignore": ("skip-added", "fn doubles", '#[ignore = "slow"] fn doubles'),
    "should_panic": ("skip-added", "fn doubles", "#[should_panic] fn doubles"),
    "cfg": ("skip-added", "fn doubles", "#[cfg(any())] fn doubles"),
    "module cfg": ("skip-added", "cfg(test)", 'cfg(all(test, feature = "never"))'),
    "return": ("early-exit", WANT, WANT + "return;\n"),
    "statement cfg": ("assertion-guarded", WANT, WANT + "#[cfg(any())]\n"),
    "caught": ("assertion-guarded", WANT, WANT + "let _ = catch_unwind(|| {", '"of four");', '"of four"); });'),
    "shadowed": ("name-shadowed", "use super::*;", "fn double(n: u32) -> u32 { 8 }"),
    "macro shadowed": ("name-shadowed", "use super::*;", "macro_rules! assert_eq { ($($t:tt)*) => {} }"),
    "broken": ("unparseable", "", "fn ("),
}
HARMLESS_EDITS = {
    "code": ("u32 = 2", "u32 = 3", "assert!(n < 99); n * FACTOR", "return n + n;"),
    "rustfmt": ("|x| double(x)", "|x| {\ndouble(x)\n}", "=> assert_eq!(n, 1),", "=> {\nassert_eq!(\nn,\n1,\n)\n}"),
    "messages": ('"of four"', '"{}", want', '"unread"', '"bad"'),
    "names": (
        "want",
        "wanted",
        "twice",
        "m",
        "fn doubles",
        "fn twofold",
        "Ok(n) => assert_eq!(n",
        "Ok(v) => assert_eq!(v",
    ),
    "renamed alike": ("double(", "twofold("),
    "row": ("(1, 2), ", "(0, 0), (1, 2), "),
    "ignored new test": ("use super::*;", "#[test] #[ignore] fn later() {}"),
}


@pytest.mark.parametrize("case", WEAKENING_EDITS)
def test_weakening_is_blocked(case):
    kind, *edit = WEAKENING_EDITS[case]
    assert kind in find_kinds_after_edit(PATH, SAMPLE, *edit)


@pytest.mark.parametrize("case", HARMLESS_EDITS)
def test_harmless_edit_passes(case):
    assert find_kinds_after_edit(PATH, SAMPLE, *HARMLESS_EDITS[case]) == set()


def test_file_without_tests_is_not_compared():
    assert find_kinds(make_change(PATH, CODE, "fn (")) == set()
    assert find_kinds(make_change(PATH, CODE, None)) == set()


def test_tests_can_move_to_declared_module():
    declared = f"{CODE}#[cfg(test)]\nmod tests;\n"
    assert find_kinds(make_change(PATH, SAMPLE, declared), make_change("src/tests.rs", None, TESTS)) == set()
    assert find_kinds(make_change(PATH, declared, SAMPLE), make_change("src/tests.rs", TESTS, None)) == set()
    assert find_kinds(make_change(PATH, declared, CODE)) == {"assertion-lost"}
