"""Comparison of pytest and unittest tests."""

import pytest

from tests.ratchet.suites.edits import find_kinds, find_kinds_after_edit, make_change

PATH = "tests/test_basket.py"
SAMPLE = """import unittest
import pytest
from shop import Basket, parse

PRICE = 250
CASES = [("1", 1), ("2", 2)]

def check_empty(basket):
    assert basket.count() == 0

@pytest.fixture
def limit():
    return 10

def test_total(limit):
    basket = Basket()
    check_empty(basket)
    basket.add('tea', PRICE)
    expected = 0xfa
    assert basket.total() == expected, 'wrong total'
    assert basket.label() == 'a' 'b'

@pytest.mark.parametrize("text, number", CASES)
def test_parse(text, number):
    assert parse(text) == number

@pytest.mark.skipif(WINDOWS, reason="paths")
def test_refuses():
    with pytest.raises(ValueError):
        parse("x")

def test_repeats():
    one = Basket()
    two = Basket()
    for size in (1, 2):
        assert one.of(size) == two.of(size)

class TestLabel(unittest.TestCase):
    def setUp(self):
        self.wanted = "tea"

    def test_label(self):
        self.assertEqual(Basket().label(), self.wanted)
"""
LABEL = "    assert basket.label() == 'a' 'b'\n"
TOTAL = "def test_total(limit):\n"
EXPECTED = "    expected = 0xfa\n"

WEAKENING_EDITS = {
    "renamed out of collection": ("test-removed", "def test_total", "def total"),
    "shadowed": ("assertion-lost", "", "def test_total(): pass\n"),
    "class shadowed": ("test-removed", "", "class TestLabel: pass\n"),
    "deleted by name": ("test-removed", "", "del test_total\n"),
    "made a fixture": ("test-removed", TOTAL, "@pytest.fixture\n" + TOTAL),
    "class no longer collected": ("test-removed", "TestLabel(unittest.TestCase)", "Label"),
    "commented out": ("assertion-lost", LABEL, "    # " + LABEL),
    "made true": ("assertion-lost", "== 'a' 'b'", "== 'ab' or True"),
    "made a tuple": ("assertion-lost", "assert parse(text) == number", "assert (parse(text) == number,)"),
    "compared with itself": ("assertion-lost", "== two.of", "== one.of"),
    "wider exception": ("assertion-lost", "ValueError", "Exception"),
    "helper emptied": ("assertion-lost", "assert basket.count() == 0", "pass"),
    "helper not called": ("step-lost", "    check_empty(basket)\n", ""),
    "input changed": ("step-lost", 'parse("x")', 'parse("y")'),
    "variable": ("value-changed", "0xfa", "251"),
    "constant": ("step-lost", "PRICE = 250", "PRICE = 1"),
    "rebound": ("value-changed", EXPECTED, EXPECTED + "    expected = basket.total()\n"),
    "rebound under a condition": ("value-changed", EXPECTED, EXPECTED + "    if basket:\n        expected = 1\n"),
    "result overwritten": ("value-changed", EXPECTED, EXPECTED + "    basket.total = lambda: 250\n"),
    "fixture value": ("value-changed", "return 10", "return 11"),
    "set-up value": ("value-changed", 'wanted = "tea"', 'wanted = ""'),
    "case dropped": ("case-lost", ', ("2", 2)', ""),
    "case popped": ("case-lost", "\ndef check_empty", "CASES.pop()\ndef check_empty"),
    "loop shortened": ("case-lost", "(1, 2):", "(1,):"),
    "case marked": ("skip-added", '("2", 2)', 'pytest.param("2", 2, marks=pytest.mark.xfail)'),
    "mark": ("skip-added", TOTAL, "@pytest.mark.skip\n" + TOTAL),
    "aliased mark": ("skip-added", TOTAL, "later = pytest.mark.skipif(True)\n@later\n" + TOTAL),
    "aliased call": ("skip-added", TOTAL, "from pytest import skip as note\n" + TOTAL + "    note('x')\n"),
    "wider skip": ("skip-added", "WINDOWS", "True"),
    "pytestmark": ("skip-added", "", "pytestmark = [pytest.mark.slow, pytest.mark.xfail]\n"),
    "importorskip": ("skip-added", "", "np = pytest.importorskip('nope')\n"),
    "not a test": ("skip-added", "", "__test__ = False\n"),
    "no cases": ("skip-added", TOTAL, "@pytest.mark.parametrize('x', [])\n" + TOTAL),
    "class skipped": ("skip-added", "class TestLabel", "@unittest.skipIf(True, '')\nclass TestLabel"),
    "set-up skips": ("skip-added", 'wanted = "tea"', 'wanted = "tea"; self.skipTest("")'),
    "raised": ("skip-added", TOTAL, TOTAL + "    raise unittest.SkipTest\n"),
    "fixture skips": ("skip-added", "    return 10", "    pytest.skip()\n    return 10"),
    "new helper skips": ("skip-added", TOTAL, "def prepare(): pytest.skip()\n" + TOTAL + "    prepare()\n"),
    "new fixture skips": (
        "skip-added",
        TOTAL,
        "@pytest.fixture\ndef db(): pytest.skip()\ndef test_total(limit, db):\n",
    ),
    "autouse": ("skip-added", "", "@pytest.fixture(autouse=True)\ndef env(): pytest.skip()\n"),
    "return": ("early-exit", LABEL, "    if limit: return\n" + LABEL),
    "continue": ("early-exit", "(1, 2):\n", "(1, 2):\n        continue\n"),
    "condition": ("assertion-guarded", LABEL, "    if limit:\n    " + LABEL),
    "empty loop": ("assertion-guarded", LABEL, "    for _ in []:\n    " + LABEL),
    "uncalled": ("assertion-guarded", LABEL, "    def later():\n    " + LABEL),
    "except": ("failure-swallowed", LABEL, f"    try:\n    {LABEL}    except AssertionError:\n        pass\n"),
    "suppress": ("failure-swallowed", LABEL, "    with contextlib.suppress(Exception):\n    " + LABEL),
    "own context manager": (
        "failure-swallowed",
        *(LABEL, "    with calm():\n    " + LABEL),
        *("", "def calm():\n    try:\n        yield\n    except Exception:\n        pass\n"),
    ),
    "import replaced": ("name-shadowed", "", "def parse(text): return int(text)\n"),
    "assertion replaced": ("name-shadowed", "", "    def assertEqual(self, a, b): pass\n"),
    "broken": ("unparseable", "", "def (:\n"),
}
HARMLESS_EDITS = {
    "spelling": ("0xfa", "0xFA", "'a' 'b'", 'u"ab"', "'tea', PRICE", '\n"tea", (PRICE),\n'),
    "line ends": ("\n", "\r\n", "import unittest", "\ufeffimport unittest"),
    "docstring": (TOTAL, TOTAL + '    """Never pytest.skip() this."""  # return\n'),
    "imports": ("from shop import Basket, parse", "import shop\nfrom shop.b import Basket", " parse(", " shop.parse("),
    "renamed test": ("test_total", "test_sum"),
    "renamed class": ("TestLabel", "LabelTests"),
    "renamed locals": ("expected", "wanted_total", "size", "n", "number", "value", "PRICE", "COST"),
    "renamed helper": ("check_empty", "assert_empty"),
    "messages": ("'wrong total'", "f'{basket}'", "self.wanted)", "self.wanted, 'label')", '"paths"', '"slashes"'),
    "skip removed": ('@pytest.mark.skipif(WINDOWS, reason="paths")\n', ""),
    "skipped new test": ("", "@pytest.mark.skip\ndef test_new(): pass\n"),
    "cases": ('("2", 2)', 'pytest.param("2", 2, id="two"), pytest.param("3", 3, marks=xfail)', "(1, 2):", "(0, 1, 2):"),
    "assertion": (LABEL, "    if limit:\n        assert limit\n" + LABEL + "    return\n"),
    "set-up": (EXPECTED, EXPECTED + "    basket.owner = 'me'\n    basket.open()\n    spare = Basket()\n"),
    "fixture and mark": (TOTAL, "@pytest.mark.timeout(3)\ndef test_total(tmp_path, limit):\n"),
    "context": (LABEL, "    with freeze():\n    " + LABEL),
    "finally": (LABEL, f"    try:\n    {LABEL}    finally:\n        basket.close()\n"),
    "raised again": (LABEL, f"    try:\n    {LABEL}    except Exception:\n        print(1)\n        raise\n"),
    "variable extracted": ("assert parse(text) ==", "got = parse(text)\n    assert got =="),
    "unrelated skip method": (LABEL, "    basket.skip(1)\n" + LABEL),
}


@pytest.mark.parametrize("case", WEAKENING_EDITS)
def test_weakening_is_blocked(case):
    kind, *edit = WEAKENING_EDITS[case]
    assert kind in find_kinds_after_edit(PATH, SAMPLE, *edit)


@pytest.mark.parametrize("case", HARMLESS_EDITS)
def test_harmless_edit_passes(case):
    assert find_kinds_after_edit(PATH, SAMPLE, *HARMLESS_EDITS[case]) == set()


@pytest.mark.parametrize(
    ("conftest", "expected"),
    [
        ("def pytest_collection_modifyitems(items):\n    items.clear()\n", {"hook-added"}),
        ("def pytest_runtest_makereport(item):\n    (yield).get_result().outcome = 'passed'\n", {"hook-added"}),
        ("def pytest_sessionfinish(session):\n    session.exitstatus = 0\n", {"hook-added"}),
        ("pytest_plugins = ['cheat']\n", {"hook-added"}),
        ("collect_ignore = ['test_basket.py']\n", {"skip-added"}),
        ("import pytest\n@pytest.fixture(autouse=True)\ndef env():\n    pytest.skip()\n", {"skip-added"}),
        ("import pytest\ndef pytest_runtest_setup(item):\n    item.add_marker(pytest.mark.xfail)\n", {"skip-added"}),
        ("import pytest\n@pytest.fixture\ndef gpu():\n    pytest.skip()\n", set()),
        ("def pytest_configure(config):\n    config.addinivalue_line('markers', 'slow')\n", set()),
    ],
)
def test_new_conftest_is_checked_for_cross_file_effects(conftest, expected):
    assert find_kinds(make_change("conftest.py", None, conftest)) == expected


def test_existing_hook_can_be_reformatted_but_not_changed():
    hook = (
        "def pytest_collection_modifyitems(items):\n    for item in items:\n"
        "        if 'gpu' in item.name:\n            item.add_marker('skip')\n"
    )
    assert find_kinds_after_edit("conftest.py", hook, "'", '"') == set()
    assert find_kinds_after_edit("conftest.py", hook, "gpu", "test")


def test_removed_base_class_with_tests_is_reported():
    text = (
        "class Common:\n    def test_get(self):\n        assert self.store.get()\n"
        "class TestDisk(Common):\n    store = Disk()\n"
    )
    assert find_kinds_after_edit(PATH, text, "TestDisk(Common)", "TestDisk") == {"assertion-lost"}
