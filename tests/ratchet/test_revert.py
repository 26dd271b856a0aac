"""Partial revert of the hunks that weaken a file."""

import pytest

from orchestrator.checks.change import Change
from orchestrator.ratchet.engine import RatchetPolicy, find_weakenings
from orchestrator.ratchet.model import filter_lowered
from orchestrator.ratchet.revert import revert_weakening_hunks

ZERO_TEST = "\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
MUL_TEST = "\n\ndef test_mul():\n    assert mul(2, 3) == 6\n"
RUST = "fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[test]\nfn zero() {\n    assert_eq!(add(1, 0), 1);\n}\n"
JS = "describe('calc', () => {\n  it('adds', () => {\n    expect(add(1, 2)).toBe(3);\n  });\n});\n"
EXTENDED_JS = JS.replace("  });\n", "  });\n\n  it('doubles', () => {\n    expect(double(4)).toBe(8);\n  });\n")
PLAN = "## Acceptance Criteria\n\n- [ ] Adds\n- [ ] Doubles\n\n## Notes\n\nNone.\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("test_a.py", f"import add\n{ZERO_TEST}", f"import add\n{MUL_TEST}", f"import add\n{ZERO_TEST}{MUL_TEST}"),
        (
            "test_a.py",
            f"from calc import add\n{ZERO_TEST}",
            f"from calc import mul\n{MUL_TEST}",
            f"from calc import add\nfrom calc import mul\n{ZERO_TEST}{MUL_TEST}",
        ),
        (
            "test_a.py",
            "def test_a():\n    assert f(1) == 2\n    assert f(2) == 3\n",
            "def test_a():\n    assert f(1) > 0\n    assert f(2) == 3\n\n\ndef test_b():\n    assert g(1) == 9\n",
            "def test_a():\n    assert f(1) == 2\n    assert f(2) == 3\n\n\ndef test_b():\n    assert g(1) == 9\n",
        ),
        (
            "src/lib.rs",
            RUST,
            RUST.replace("a - b", "a + b").replace("fn zero", "#[ignore]\nfn zero"),
            RUST.replace("a - b", "a + b"),
        ),
        ("a.test.js", JS, EXTENDED_JS.replace("it('adds'", "it.skip('adds'"), EXTENDED_JS),
        (
            "plan/current/a.md",
            PLAN,
            PLAN.replace("- [ ] Adds\n", "").replace("None", "Some"),
            PLAN.replace("None", "Some"),
        ),
        ("test_a.py", ZERO_TEST, None, ZERO_TEST),
    ],
)
def test_only_weakening_hunks_are_reverted(path, old, new, expected):
    def is_acceptable(content):
        return not filter_lowered(find_weakenings([Change(path, old.encode(), content)], RatchetPolicy()))

    new_content = None if new is None else new.encode()
    assert revert_weakening_hunks(path, old.encode(), new_content, is_acceptable).decode() == expected
