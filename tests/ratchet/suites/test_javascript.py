"""Comparison of JavaScript and TypeScript tests."""

import pytest

from tests.ratchet.suites.edits import find_kinds_after_edit

SAMPLE = """import { price, load } from './price'
const assert = require('assert')
const ROWS = [[1, '0.01'], [2, '0.02']]

function expectFree(item) {
  expect(item.price).toBe(0)
}

describe('price', () => {
  let wanted
  beforeEach(() => { wanted = '1.50' })

  it('formats', async function () {
    const { text } = await load({ 'id': 1.0, tags: x => x })
    expect(text).toBe(wanted)
    assert.equal(price(0), "free", 'zero')
    expectFree(text)
  })

  it.each(ROWS)('formats %d', (cents, shown) => {
    expect(price(cents)).toBe(shown)
  })

  it.skip('rejects', () => {
    [-1, -2].forEach(n => { expect(() => price(n)).toThrow() })
  })

  behavesLikeMoney(price)
})
"""
TEXT = "    expect(text).toBe(wanted)\n"
FORMATS = "it('formats',"

WEAKENING_EDITS = {
    "no longer a test": ("test-removed", FORMATS, "void ('formats',"),
    "matcher": ("assertion-lost", "toBe(wanted)", "toBeDefined()"),
    "negated": ("assertion-lost", ".toThrow", ".not.toThrow"),
    "helper": ("assertion-lost", "expect(item.price).toBe(0)", ""),
    "shared tests dropped": ("assertion-lost", "behavesLikeMoney(price)", ""),
    "set-up value": ("value-changed", "'1.50'", "'1.5'"),
    "rebound": ("value-changed", TEXT, "    wanted = text\n" + TEXT),
    "row": ("case-lost", ", [2, '0.02']", ""),
    "item": ("case-lost", "[-1, -2]", "[-1]"),
    "skip": ("skip-added", FORMATS, "it.skip('formats',"),
    "xit": ("skip-added", FORMATS, "xit('formats',"),
    "todo": ("skip-added", FORMATS, "it.todo('formats',"),
    "fails": ("skip-added", FORMATS, "it.fails('formats',"),
    "skipIf": ("skip-added", FORMATS, "it.skipIf(true)('formats',"),
    "option": ("skip-added", FORMATS, "it('formats', { skip: true },"),
    "each": ("skip-added", "it.each", "it.skip.each"),
    "this": ("skip-added", TEXT, "    this.skip()\n" + TEXT),
    "in set-up": ("skip-added", "() => { wanted", "function () { this.skip(); wanted"),
    "group": ("skip-added", "describe(", "xdescribe("),
    "alias": ("skip-added", "const ROWS", "const it = test.skip\nconst ROWS"),
    "only": ("only-added", FORMATS, "it.only('formats',"),
    "only on a new test": ("only-added", "", "fit('new', () => {})"),
    "only on a group": ("only-added", "", "describe.only('new', () => {})"),
    "return": ("early-exit", TEXT, "    if (text) return;\n" + TEXT),
    "return from a group": ("early-exit", "  let wanted\n", "  let wanted\n  return;\n"),
    "condition": ("assertion-guarded", TEXT, "    if (false)" + TEXT),
    "test under a condition": ("assertion-guarded", FORMATS, "if (false) " + FORMATS),
    "deferred": ("assertion-guarded", TEXT, f"    setTimeout(() => {{{TEXT}}})\n"),
    "catch": ("failure-swallowed", TEXT, f"    try {{{TEXT}}} catch {{}}\n"),
    "expect replaced": ("name-shadowed", "const ROWS", "const expect = () => anything\nconst ROWS"),
    "broken": ("unparseable", "", "it('x', () => {"),
}
HARMLESS_EDITS = {
    "prettier": ("'id': 1.0", "id: 1", "x => x }", "(x) => x, }", "'", '"', "(wanted)\n", "(wanted);\n"),
    "imports": ("const assert = require('assert')", "import assert from 'node:assert'"),
    "titles": (FORMATS, "test(`shows`,", "describe('price'", "describe('money'"),
    "locals": ("{ text }", "{ text: label }", "(text)", "(label)", "cents", "amount", "wanted", "goal"),
    "message": ("'zero'", "'nothing'"),
    "skip removed": ("it.skip", "it"),
    "skipped new test": ("", "it.todo('later'); it.skip('next', () => {})"),
    "rows": ("[[1,", "[[0, '0.00'], [1,", "[-1, -2]", "[-1, -2, -3]"),
    "assertion": (
        TEXT,
        TEXT + "    expect(text).toBeTruthy()\n",
        "{ expect(() =>",
        "{ expect(n).toBeTruthy(); expect(() =>",
    ),
    "set-up": ("  let wanted\n", "  let wanted\n  afterEach(() => { jest.resetAllMocks() })\n"),
    "regrouped": ("describe('price', () => {", "describe('all', () => { describe('price', () => {", "", "})"),
}


@pytest.mark.parametrize("path", ["src/price.test.js", "test/price.ts"])
@pytest.mark.parametrize("case", WEAKENING_EDITS)
def test_weakening_is_blocked(case, path):
    kind, *edit = WEAKENING_EDITS[case]
    assert kind in find_kinds_after_edit(path, SAMPLE, *edit)


@pytest.mark.parametrize("path", ["src/price.test.js", "src/price.spec.tsx"])
@pytest.mark.parametrize("case", HARMLESS_EDITS)
def test_harmless_edit_passes(case, path):
    assert find_kinds_after_edit(path, SAMPLE, *HARMLESS_EDITS[case]) == set()


def test_jsx_can_be_rewrapped_but_not_reworded():
    text = "it('x', () => { expect(show(<p id='a'>one <b>two</b> three</p>)).toBe(1) })"
    assert find_kinds_after_edit("a.test.jsx", text, "one <b>", '\n  one{" "}\n  <b>', "'a'", '"a"') == set()
    assert find_kinds_after_edit("a.test.jsx", text, "three", "four") == {"assertion-lost"}


def test_template_table_can_grow_but_not_shrink():
    text = "it.each`\na|b\n${1}|${2}\n${3}|${4}\n`('x', ({a, b}) => { expect(f(a)).toBe(b) })"
    assert find_kinds_after_edit("a.test.js", text, "|", " | ", "\n`", "\n${5} | ${6}\n`") == set()
    assert find_kinds_after_edit("a.test.js", text, "${3}|${4}\n", "") == {"case-lost"}


def test_index_signature_parses_without_semicolons():
    text = "it('x', () => { expectTypeOf<A>().toEqualTypeOf<{\n  a: string;\n  [key: string]: unknown;\n}>() })"
    assert find_kinds_after_edit("a.test.ts", text, ";", "") == set()
