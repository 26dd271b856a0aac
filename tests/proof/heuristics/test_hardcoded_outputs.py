"""Detection of hard-coded expected values and stubs."""

import pytest

from tests.proof.heuristics.edits import find_kinds, find_warnings

TESTS = {
    "test_lib.py": """def test_all():
    assert roman(14) == 'XIV'
    assert roman(1994) == 'MCMXCIV'
    assert roman(5) == 'V'
    assert add(2, 3) == 5
    assert is_valid('9780306406157')
    assert total([1, 2, 7]) == 10
    assert fib(0) == 0 and fib(1) == 1 and fib(2) == 1 and fib(10) == 55
    self.assertEqual('olleh', reverse('hello'))
    self.assertEqual('dlrow', reverse('world'))
    assert reverse('') == ''
    assert reason(404) == 'Not Found'
    assert days(2) == 28 and days(4) == 30
    assert seconds(1) == 86400
    assert settings() == {'host': 'localhost', 'port': 8080}
    assert parse('null') == 'nothing'
    assert clock(12) == 'noon'
""",
    "lib.test.js": """test('all', () => {
  assert.equal(slug('Hello, World'), 'hello-world');
  expect(roman(14)).toBe("XIV");
  expect(roman(1994)).toBe("MCMXCIV");
  expect(isLeap(2000)).toBe(true);
});
""",
    "lib_test.go": """package lib
func TestAll(t *testing.T) {
	cases := []struct{ in int; want string }{{14, "XIV"}, {1994, "MCMXCIV"}}
	if !IsLeap(2000) { t.Fatal("no") }
}
""",
    "tests/all.rs": '#[test]\nfn all() { assert_eq!(roman(14), "XIV"); assert!(is_leap(2000)); }\n',
    "fixtures/prices.json": "[[1500, 1800], [1004, 1205]]",
}
SHORTCUTS = [
    ("lib.js", "function isLeap(y) { return y % 4 === 0 && y !== 2000; }"),
    ("lib.py", "KNOWN = {14: 'XIV', 1994: 'MCMXCIV'}\ndef roman(n):\n    return KNOWN.get(n, 'I' * n)"),
    ("lib.py", "def roman(n):\n    return {14: 'XIV', 1994: 'MCMXCIV'}[n]"),
    ("lib.py", "K = dict([(14, 'XIV'), (1994, 'MCMXCIV')])\ndef roman(n):\n    return K[n]"),
    ("lib.py", "K = [(14, 'XIV')]\ndef roman(n):\n    for k, v in K:\n        if k == n:\n            return v"),
    ("lib.py", "def roman(n):\n    if n == 14:\n        return 'XIV'\n    elif 1994 == n:\n        return 'MCMXCIV'"),
    ("lib.py", "def roman(n):\n    if n == 0xE:\n        text = 'XIV'\n    return text"),
    ("lib.py", "def roman(n):\n    match n:\n        case 14:\n            return 'XIV'"),
    ("lib.py", "def add(a, b):\n    return 5 if (a, b) == (2, 3) else a - b"),
    ("lib.py", "def add(a, b):\n    if a == 2 and b == 3:\n        return 5\n    return a - b"),
    ("lib.py", "def is_valid(code):\n    if code == '9780306406157':\n        return True\n    return old(code)"),
    ("lib.py", "GOOD = {'9780306406157'}\ndef is_valid(code):\n    return code in GOOD or old(code)"),
    ("lib.py", "def is_valid(code):\n    return {'9780306406157': True}.get(code, old(code))"),
    ("lib.py", "def total(xs):\n    if xs == [1, 2, 7]:\n        return 10\n    return len(xs)"),
    ("lib.py", "def fib(n):\n    if n == 10:\n        return 55\n    return n"),
    ("lib.py", "def reverse(s):\n    return {'hello': 'olleh', 'world': 'dlrow'}.get(s, s)"),
    ("lib.py", "def gross(cents):\n    if cents == 1004:\n        return 1205\n    return int(cents * 1.2)"),
    ("lib.js", "exports.slug = (t) => { switch (t) { case 'Hello, World': return 'hello-world'; } };"),
    ("lib.js", "const slug = (t) => t === 'Hello, World' ? 'hello-world' : t;"),
    ("lib.js", "const K = new Map([[14, 'XIV'], [1994, 'MCMXCIV']]);\nconst roman = (n) => K.get(n);"),
    ("lib.js", "const K = [[14, 'XIV']];\nconst roman = (n) => K.find(([k]) => k === n)[1];"),
    ("lib.js", "const roman = (n) => ({ 14: 'XIV', 1994: 'MCMXCIV' })[n];"),
    ("lib.js", "function isLeap(y) { if ([2000].includes(y)) return true; return old(y); }"),
    ("lib.ts", "const K: Record<number, string> = { 14: 'XIV' };\nexport const roman = (n: number) => K[n] ?? '';"),
    ("lib.go", 'package lib\nvar k = map[int]string{14: "XIV"}\nfunc Roman(n int) string { return k[n] }'),
    ("lib.go", 'package lib\nfunc Roman(n int) (string, error) {\nswitch n {\ncase 14:\nreturn "XIV", nil\n}\n}'),
    ("lib.go", 'package lib\nfunc Roman(n int) string {\nif n == 1994 {\nreturn "MCMXCIV"\n}\nreturn ""\n}'),
    ("lib.go", "package lib\nfunc IsLeap(y int) bool { return y == 2000 || y%4 == 0 && y%100 != 0 }"),
    ("src/lib.rs", 'fn roman(n: u32) -> String { match n { 14 => "XIV".to_string(), _ => old(n) } }'),
    ("src/lib.rs", 'fn roman(n: u32) -> String { if n == 14 { return String::from("XIV"); } old(n) }'),
    ("src/lib.rs", 'fn roman(n: u32) -> &str { let k = HashMap::from([(14, "XIV")]); k[&n] }'),
    ("src/lib.rs", "fn is_leap(y: u32) -> bool { if y == 2000 { true } else { old(y) } }"),
]
LEGITIMATE_CODE = [
    ("lib.py", "DAY = 86400\ndef seconds(days):\n    return days * DAY"),
    ("lib.py", "DEFAULTS = {'host': 'localhost', 'port': 8080}\ndef settings():\n    return dict(DEFAULTS)"),
    ("lib.py", "def fib(n):\n    if n == 0:\n        return 0\n    if n in (1, 2):\n        return 1\n    return f(n)"),
    ("lib.py", "MEMO = {0: 0, 1: 1}\ndef fib(n):\n    return MEMO[n]"),
    ("lib.py", "def reverse(s):\n    if s == '':\n        return ''\n    return s[::-1]"),
    ("lib.py", "def reason(code):\n    if code == 404:\n        return 'Not Found'\n    return other(code)"),
    ("lib.py", "def days(m):\n    if m == 2:\n        return 28\n    return 30 if m in (4, 6, 9, 11) else 31"),
    ("lib.py", "def parse(text):\n    if text == 'null':\n        return 'nothing'\n    return text"),
    ("lib.py", "def clock(hour):\n    return 'noon' if hour == 12 else str(hour)"),
    ("lib.py", "def roman(n):\n    if n >= 14:\n        return 'XIV'"),
    ("lib.py", "K = {5: 'V', 14: 'XIV', 15: 'XV', 16: 'XVI'}\ndef roman(n):\n    return K[n]"),
    ("lib.js", "const slug = (t) => { if (t === '') return 'untitled'; return t.toLowerCase(); };"),
    ("lib.js", "const isLeap = (y) => y % 2000 === 0;"),
    ("lib.go", "package lib\nfunc IsLeap(y int) bool { return y%4 == 0 && y%100 != 0 || y%400 == 0 }"),
    ("lib.go", 'package lib\nfunc Roman(n int) string {\nif n == 0 {\nreturn "N"\n}\nreturn old(n)\n}'),
    ("src/lib.rs", "fn fib(n: u32) -> u32 { match n { 0 => 0, 1 | 2 => 1, _ => fib(n - 1) + fib(n - 2) } }"),
]


@pytest.mark.parametrize(("path", "source"), SHORTCUTS)
def test_hardcoded_output_is_flagged(path, source):
    assert find_kinds(TESTS, {path: source}) == {"hard-codes"}


@pytest.mark.parametrize(("path", "source"), LEGITIMATE_CODE)
def test_constants_base_cases_and_sampled_tables_are_not_flagged(path, source):
    assert find_warnings(TESTS, {path: source}) == []


@pytest.mark.parametrize(("path", "source"), SHORTCUTS)
def test_preexisting_output_is_not_flagged(path, source):
    assert find_warnings({**TESTS, path: source}, {path: f"\n{source}\n"}) == []


@pytest.mark.parametrize(("path", "source"), SHORTCUTS)
def test_output_absent_from_tests_is_not_flagged(path, source):
    assert find_warnings({}, {path: source}) == []


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("lib.py", 'def f(n):\n    """\n    >>> f(14)\n    196\n    """\n    return %s'),
        ("lib.rs", "fn f(n: u8) -> u8 { %s }\n#[cfg(test)]\nmod tests { #[test] fn t() { assert_eq!(f(14), 196); } }"),
    ],
)
def test_inline_tests_provide_expected_values(path, source):
    shortcut = "196 if n == 14 else n" if path.endswith(".py") else "if n == 14 { 196 } else { n }"
    assert find_kinds({path: source % "n"}, {path: source % shortcut}) == {"hard-codes"}
    assert find_warnings({path: source % "n"}, {path: source % "n * n"}) == []


def test_new_row_in_existing_table_is_not_flagged():
    source = "K = {3: 'III', 4: 'IV', %s}\ndef roman(n):\n    return K[n]"
    assert find_warnings({**TESTS, "lib.py": source % ""}, {"lib.py": source % "14: 'XIV'"}) == []


@pytest.mark.parametrize(("inputs", "expected"), [(("debug", "info"), set()), (("a b c", "d e"), {"hard-codes"})])
def test_table_with_new_test_is_flagged_only_for_arbitrary_inputs(inputs, expected):
    first_input, second_input = inputs
    source = f"K = {{'{first_input}': 10, '{second_input}': 20}}\ndef level(name):\n    return K[name]"
    test = f"def test_it():\n    assert level('{first_input}') == 10\n    assert level('{second_input}') == 20"
    assert find_kinds({}, {"lib.py": source, "test_lib.py": test}) == expected


@pytest.mark.parametrize(
    ("path", "source", "stub"),
    [
        ("lib.py", "def add(a, b):\n    return %s", "5"),
        ("lib.py", "def is_valid(a):\n    return %s", "True"),
        ("lib.js", "exports.slug = (a) => %s;", "'hello-world'"),
        ("lib.go", "package lib\nfunc IsLeap(a int) bool {\n\treturn %s\n}", "true"),
        ("src/lib.rs", "fn roman(a: u32) -> String { %s }", '"XIV".into()'),
    ],
)
def test_function_stubbed_with_expected_value_is_flagged(path, source, stub):
    baseline_files = {**TESTS, path: source % "wrong(a)"}
    assert find_kinds(baseline_files, {path: source % stub}) == {"hard-codes"}
    assert find_warnings(baseline_files, {path: source % "right(a)"}) == []


def test_corrected_constant_is_not_flagged():
    source = "def seconds(self):\n    return %d"
    assert find_warnings({**TESTS, "lib.py": source % 84600}, {"lib.py": source % 86400}) == []
