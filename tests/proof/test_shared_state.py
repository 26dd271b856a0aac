"""The edits to a test file that can change the result of a test in another file."""

import pytest

from orchestrator.proof.shared_state import adds_shared_state_write

ORIGINAL = b"import sys\nimport app\nsys.path.append('src')\n"


@pytest.mark.parametrize(
    "addition",
    [
        b"app.RATE = 7",
        b"sys.modules['app'] = None",
        b"patch('app.RATE', 7).start()",
        b"def test_rate():\n    app.RATES['a'] += 1",
        b"def test_rate():\n    setattr(app, 'RATE', 7)",
        b"def test_rate(:",
    ],
)
def test_write_is_detected(addition):
    assert adds_shared_state_write(ORIGINAL, ORIGINAL + addition)


@pytest.mark.parametrize(
    "addition",
    [
        b"CASES = [1, 2]",
        b"def test_rate():\n    order = app.Order()\n    order.rate = app.RATE",
        b"if __name__ == '__main__':\n    main()",
    ],
)
def test_local_state_is_not_a_write(addition):
    assert not adds_shared_state_write(ORIGINAL, ORIGINAL + addition)
