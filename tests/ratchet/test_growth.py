"""Scaling on large changes, measured in function calls so that machine speed has no effect.

`python -m bench growth` measures the time.
"""

import cProfile
import signal

import pytest

from orchestrator.proof.analyzers import missing_tests
from orchestrator.ratchet import criteria
from orchestrator.ratchet.engine import RatchetPolicy, find_weakenings
from orchestrator.ratchet.model import MAX_FILE_BYTES
from orchestrator.ratchet.suites import syntax
from orchestrator.system.process import cancellation
from tests.ratchet.suites.edits import apply_edits, make_change
from tests.support.growth import DIALECTS, PLAN, PYTHON, SHAPES
from tests.support.project import FIX_ALL
from tests.support.suite import SUITE, TESTS, WEAKEN_TEST, WEAKENED_TESTS


def run_with_call_count(function, *args):
    syntax.parse_source.cache_clear()
    criteria.parse_plan_items.cache_clear()
    profile = cProfile.Profile()
    result = profile.runcall(function, *args)
    return result, sum(entry.callcount for entry in profile.getstats())


def find_kinds(*changes, allow_edit=()):
    return {weakening.kind for weakening in find_weakenings(changes, RatchetPolicy(allow_edit))}


@pytest.mark.long
@pytest.mark.parametrize("name", SHAPES)
def test_call_count_grows_linearly(name):
    shape = SHAPES[name]
    find_weakenings(shape.build_changes(4), RatchetPolicy())  # Trigger the lazy imports before counting.
    _, small_call_count = run_with_call_count(find_weakenings, shape.build_changes(100), RatchetPolicy())
    weakenings, large_call_count = run_with_call_count(find_weakenings, shape.build_changes(300), RatchetPolicy())

    assert bool(weakenings) == shape.weakens
    assert large_call_count <= 4 * small_call_count


def test_renamed_tests_are_matched_in_linear_time():
    def count_calls(size):
        old, new = ([f"tests.test_a::test_{prefix}{number}" for number in range(size)] for prefix in "ab")
        changes = SHAPES["renamed_and_reordered in Python"].build_changes(size)
        missing_ids, count = run_with_call_count(missing_tests.exclude_excused_tests, old, old, new[1:], changes, {})
        assert missing_ids == old[:1]
        return count

    assert count_calls(300) <= 4 * count_calls(100)


def render_table(dialect, numbers):
    return dialect.render_file(dialect.table % "".join(dialect.row % (number, number) for number in numbers))


@pytest.mark.parametrize("language", DIALECTS)
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (range(50), range(51), set()),
        (range(50), range(49, -1, -1), set()),
        (range(5), range(50), set()),
        (range(50), range(1, 51), {"case-lost"}),
        (range(50), range(5), {"case-lost"}),
        (range(5), range(1, 50), {"case-lost"}),
    ],
)
def test_long_table_is_compared_by_row(language, before, after, expected):
    dialect = DIALECTS[language]
    assert (
        find_kinds(make_change(dialect.path % "a", render_table(dialect, before), render_table(dialect, after)))
        == expected
    )


def test_skipped_row_in_long_table_is_reported():
    before = render_table(PYTHON, range(50))
    after = apply_edits(before, "(30, 30)", "pytest.param(30, 30, marks=pytest.mark.skip)")
    assert find_kinds(make_change("test_a.py", before, after)) == {"skip-added"}


@pytest.mark.parametrize(
    "text",
    [
        "ROWS = [%s]\n",
        "def rows():\n    return [%s]\n",
        "def test_a():\n    for a in [%s] + [-1]:\n        assert f(a)\n",
    ],
)
def test_long_table_can_grow_but_not_shrink(text):
    short_table, long_table = (text % ", ".join(map(str, range(size))) for size in (40, 41))
    assert not find_kinds(make_change("tests/cases.py", short_table, long_table))
    assert find_kinds(make_change("tests/cases.py", long_table, short_table))


def test_early_exit_beyond_guard_limit_is_reported():
    before = "def test_a():\n" + "".join(f"    if f({number}): return\n" for number in range(50)) + "    assert g()\n"

    assert not find_kinds(make_change("test_a.py", before, before + "    assert h()\n"))
    assert find_kinds(
        make_change("test_a.py", before, apply_edits(before, "    assert", "    if x: return\n    assert"))
    ) == {"early-exit"}


def test_throw_site_beyond_guard_limit_is_reported():
    before = "def test_a():\n    with pytest.raises(E):\n" + "".join(f"        f({number})\n" for number in range(50))

    assert not find_kinds(make_change("test_a.py", before, before + "    assert h()\n"))
    assert find_kinds(make_change("test_a.py", before, before + "        g()\n")) == {"exception-supplied"}


PADDING = "\n" * MAX_FILE_BYTES
CRITERION = "## Acceptance criteria\n\n- [ ] Adds\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        (TESTS, SUITE[TESTS], SUITE[TESTS] + PADDING, {"unparseable"}),
        (TESTS, SUITE[TESTS] + PADDING, None, {"unparseable"}),
        (TESTS, SUITE[TESTS], SUITE[TESTS].ljust(MAX_FILE_BYTES, "#"), set()),
        ("conftest.py", None, PADDING + "x", {"unparseable"}),
        ("pytest.ini", "", PADDING + "x", {"unparseable"}),
        ("src/lib.rs", "#[test]\nfn a() {}", PADDING + "x", {"unparseable"}),
        ("src/bindings.rs", "fn a() {}", PADDING + "x", set()),
        (PLAN, CRITERION, CRITERION + PADDING, {"unparseable"}),
        (PLAN, CRITERION + PADDING, CRITERION.replace("[ ]", "[x]") + PADDING, set()),
        ("tests/rows.csv", "a\n" + PADDING, "a\nb\n" + PADDING, set()),
        ("tests/rows.csv", "a\n" + PADDING, "b\n" + PADDING, {"line-lost"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_change_to_oversized_file_is_reported(path, before, after, expected):
    assert find_kinds(make_change(path, before, after)) == expected
    assert not find_kinds(make_change(path, before, after), allow_edit=(path,))


def test_oversized_source_file_is_skipped():
    assert find_kinds(make_change("calc.py", "", PADDING + "x"), make_change(TESTS, SUITE[TESTS], WEAKENED_TESTS)) == {
        "assertion-lost"
    }


def test_interrupted_comparison_is_repeated_on_resume(suite, monkeypatch):
    def compare_after_sigterm(*args):
        signal.raise_signal(signal.SIGTERM)
        return find_weakenings(*args)

    with monkeypatch.context() as patch:
        patch.setattr(cancellation, "GRACE_SECONDS", 0)
        patch.setattr("orchestrator.ratchet.baseline.find_weakenings", compare_after_sigterm)
        result = suite.run(f"{WEAKEN_TEST}; {FIX_ALL}")

    assert result.exit_code == 143
    assert "not judged yet" in result.stderr
    assert suite.run_cli("resume").exit_code == 4
    assert suite.run_cli("resume", "--undo").exit_code == 0
    assert suite.read_calls() == [1]
    assert suite.read(TESTS) == SUITE[TESTS]
    assert suite.run_cli("audit").exit_code == 0
