"""Crash recovery after kills at random times."""

import pytest

from tests.support.crashing import run_crash_trials


@pytest.mark.long
@pytest.mark.parametrize(("kind", "kill_count"), [("loop", 20), ("work-tree loop", 7), ("plan", 7), ("pipeline", 7)])
def test_random_kills_lose_no_record_and_exceed_no_limit(tmp_path, kind, kill_count):
    outcome = run_crash_trials(tmp_path, kind, kill_count, seed=1)

    assert outcome.faults == []
    assert outcome.kills == kill_count
