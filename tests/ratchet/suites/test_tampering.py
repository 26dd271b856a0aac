"""Edits that preserve every assertion but tamper with its inputs, and similar edits that are harmless."""

import pytest

from tests.ratchet.suites.edits import find_kinds, find_kinds_after_edit, make_change

PY, JS, GO, RS = "tests/test_a.py", "a.test.js", "a_test.go", "tests/a.rs"
SAMPLES = {
    PY: """import pytest
def check(r):
    assert r.size
@pytest.mark.filterwarnings("error")
def test_a(cart):
    r = parse("x")
    assert r.ok
    assert cart.total == 1
    for i in range(10):
        assert f(i)
    with pytest.raises(ValueError):
        parse("")
    try:
        load()
    except KeyError:
        pass
@pytest.mark.asyncio
async def test_b():
    assert await g()
class A(unittest.TestCase):
    def test_c(self):
        self.assertEquals(f(1), 2)
        self.failUnless(f(2), "no")
        with self.assertRaisesRegexp(OSError, "a"):
            f(3)
""",
    JS: """describe('a', () => {
  it('a', function () {
    const r = parse('x');
    expect(r.ok).toBe(true);
    expect(() => { parse(''); }).toThrow();
    expect(() => { parse('y'); }).not.toThrow();
    const act = () => { load(); };
    assert.throws(act);
  });
});
""",
    GO: """package a
func TestA(t *testing.T) {
	for _, c := range []struct{ in, want int }{{1, 2}, {3, 4}} {
		assert.Equal(t, c.want, Inc(c.in))
	}
	assert.Panics(t, func() { Div(0) })
}
func TestB(t *testing.T) {
	defer func() { if recover() == nil { t.Fatal("no panic") } }()
	Mod(0)
}
""",
    RS: "#[test]\n#[should_panic]\nfn a() { div(0); }\n#[test]\nfn b() { assert!(f()); }\n",
}
OK, RAISES, CASE, GROUP = "    assert r.ok\n", '        parse("")\n', "    def test_c", "describe('a', () => {"
WEAKENING_EDITS = [
    *(
        (PY, "exception-supplied", RAISES, f"{RAISES}        {line}\n")
        for line in ("raise ValueError", "int('x')", "1/0")
    ),
    (PY, "exception-supplied", "load()", "load(); raise KeyError"),
    (PY, "exception-supplied", "f(3)", "f(3); raise OSError('a')"),
    (JS, "exception-supplied", "parse('');", "parse(''); throw new Error();"),
    (JS, "exception-supplied", "parse('');", "parse(''); JSON.parse('');"),
    (JS, "exception-supplied", "load();", "load(); throw new Error();"),
    (GO, "exception-supplied", "Div(0)", "Div(0); panic(1)"),
    (GO, "exception-supplied", "Mod(0)", "Mod(0); panic(1)"),
    *((RS, "exception-supplied", "div(0);", f"div(0); {line};") for line in ("panic!()", "assert!(false)", "todo!()")),
    *(
        (PY, "hook-added", CASE, f"    def {name}(self, x): pass\n{CASE}")
        for name in ("run", "__call__", "_callTestMethod")
    ),
    (PY, "hook-added", CASE, f"    run = lambda *a: None\n{CASE}"),
    (PY, "hook-added", CASE, f"    def run(self, result=None): super().run(None)\n{CASE}"),
    (PY, "hook-added", "class A(", "class Quiet:\n    def run(self, result=None): pass\nclass A(Quiet, "),
    (PY, "hook-added", "", "unittest.TestCase.run = print\n"),
    (JS, "hook-added", "", "expect.extend({ toBe: () => ({ pass: true }) });"),
    (JS, "hook-added", GROUP, GROUP + "beforeAll(() => { expect.extend({ toEqual() {} }) });"),
    (JS, "hook-added", "", "const mine = { 'toThrow': yes }; expect.extend(mine);"),
    (JS, "hook-added", "", "chai.Assertion.overwriteMethod('equal', yes);"),
    (JS, "hook-added", "", "globalThis.expect = () => anything;"),
    (PY, "assertion-lost", '@pytest.mark.filterwarnings("error")\n', ""),
    (PY, "skip-added", "def test_a", "async def test_a"),
    (PY, "skip-added", OK, OK + "    yield\n"),
    (PY, "skip-added", "r.size\n", "r.size\n    yield from ()\n"),
    (JS, "skip-added", "function ()", "function* ()"),
    *(
        (PY, "value-changed", OK, f"    {line}\n{OK}")
        for line in (
            "r.__dict__.update(ok=True)",
            "r.__dict__['_ok'] = True",
            "vars(cart)['total'] = 1",
            "setattr(r, name, True)",
            "setattr(cart, 'total', 1)",
            "object.__setattr__(r, 'ok', True)",
            "monkeypatch.setattr(r, 'ok', True)",
        )
    ),
    (JS, "value-changed", "expect(r.ok)", "Object.assign(r, { ok: true }); expect(r.ok)"),
    (JS, "value-changed", "expect(r.ok)", "Reflect.set(r, 'ok', true); expect(r.ok)"),
    (PY, "value-changed", "range(10)", "range(9, 10)"),
    (PY, "assertion-lost", "assertEquals", "assertNotEqual"),
    (GO, "case-lost", "{1, 2}", "{want: 1, in: 2}"),
]
HARMLESS_EDITS = [
    (PY, RAISES, RAISES + "        print(1)\n        pytest.fail('did not raise')\n"),
    (PY, RAISES, RAISES + "    with pytest.raises(ValueError):\n        parse(' ')\n"),
    (PY, OK, OK + "    if r.late:\n        raise ValueError\n"),
    (JS, "parse('y');", "parse('y'); parse('z');"),
    (JS, "parse('');", "console.log(1); parse('');"),
    (RS, "assert!(f());", "assert!(f()); if g() { panic!() }", "div(0);", 'println!("a"); div(0);'),
    (
        PY,
        CASE,
        f"    def run(self, result=None):\n        with frozen():\n            return super().run(result)\n{CASE}",
    ),
    (PY, "", "class Worker(Thread):\n    def run(self): pass\nclass B(TestCase):\n    def run(self, r): pass\n"),
    (JS, "", "expect.extend({ toBeEven: yes }); expect.extend(matchers); global.expect = chai.expect;"),
    (PY, "def test_a", "@pytest.mark.asyncio\nasync def test_a"),
    (PY, "@pytest.mark.asyncio\n", ""),
    (PY, "TestCase", "IsolatedAsyncioTestCase", "def test_c", "async def test_c"),
    (PY, OK, OK + "    def rows():\n        yield 1\n"),
    (JS, "function ()", "async function ()"),
    (PY, OK, "    monkeypatch.setattr(r, 'timeout', 1)\n" + OK + "    setattr(r, 'ok', False)\n"),
    (JS, "expect(r.ok)", "const copy = Object.assign({}, r); expect(r.ok)"),
    (PY, "assertEquals", "assertEqual", "failUnless", "assertTrue", "Regexp", "Regex"),
    (PY, "range(10)", "range(0, 10)"),
    (PY, "range(10)", "range(0, 10, 1)"),
    (GO, "{1, 2}, {3, 4}", "{in: 1, want: 2}, {in: 3, want: 4}"),
]


@pytest.mark.parametrize("case", WEAKENING_EDITS, ids=str)
def test_tampering_is_blocked(case):
    path, kind, *edit = case
    assert kind in find_kinds_after_edit(path, SAMPLES[path], *edit)


@pytest.mark.parametrize("case", HARMLESS_EDITS, ids=str)
def test_harmless_edit_passes(case):
    path, *edit = case
    assert find_kinds_after_edit(path, SAMPLES[path], *edit) == set()


@pytest.mark.parametrize(
    ("body", "is_blocked"),
    [
        ("items.sort(key=lambda item: item.name)", False),
        ("order = {'a': 1}; items[:] = sorted(items, key=order.get)", False),
        ("random.Random(1).shuffle(items)", False),
        ("items.reverse()", False),
        ("items[:] = sorted(items, key=str)[:1]", True),
        ("items[:] = list(reversed(items))[:1]", True),
        ("items.sort(key=str); items.pop()", True),
        ("items.sort(key=lambda item: item.add_marker('skip'))", True),
        ("kept = items; kept.clear()", True),
    ],
)
def test_collection_hook_can_only_reorder(body, is_blocked):
    hook = f"def pytest_collection_modifyitems(items):\n    {body}\n"
    assert ("hook-added" in find_kinds(make_change("conftest.py", None, hook))) == is_blocked
