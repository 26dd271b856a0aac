"""Property test: for any sequence of outcomes, the cap holds, counters never decrease, and records are append-only."""

import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.agents.protocol import Reply
from orchestrator.checks.findings import Finding, Observation
from orchestrator.runtime.launcher import LoopOptions, run_loop
from orchestrator.state import runlog
from orchestrator.state.definition import LoopDefinition
from orchestrator.system.errors import SignalInterrupt
from orchestrator.system.git.repo import Repo
from tests.support.project import Project

OUTCOMES = [
    "ok",
    "unchanged",
    "failed",
    "quota",
    "pass",
    "tamper",
    "signal",
    "crash-acting",
    "crash-observing",
    "crash-committing",
]


class SimulatedCrash(BaseException):
    """The orchestrator has no handler for this exception, so it leaves the same state as a kill."""


class ScriptedStrategy:
    """A loop strategy that simulates the next of `outcomes` in each turn."""

    def __init__(self, outcomes):
        self.outcomes = iter(outcomes)
        self.outcome = None
        self.charged_call_count = 0

    def bind_session(self, session):
        self.session = session
        return self

    def act(self, step):
        self.outcome = next(self.outcomes, "ok")
        if self.outcome == "quota":
            return Reply("quota", cost_usd=0.0, retry_after=1e9)
        self.charged_call_count += 1
        root = self.session.repo.root
        if self.outcome != "unchanged":
            (root / "bugs").write_text("" if self.outcome == "pass" else str(self.charged_call_count))
        if self.outcome == "tamper":
            (root / step.state.path).unlink()
        if self.outcome == "signal":
            self.session.supervisor.cancellation.cancel()
            self.session.supervisor.cancellation.raise_if_cancelled()
        if self.outcome == "crash-committing":
            self.session.workspace.tree.commit_paths = raise_crash
        if self.outcome == "crash-acting":
            raise_crash()
        return Reply("failed" if self.outcome == "failed" else "ok", cost_usd=1.0)

    def observe(self, step):
        outcome, self.outcome = self.outcome, None
        if outcome == "crash-observing":
            raise_crash()
        return Observation(tuple(map(Finding, (self.session.repo.root / "bugs").read_text().split())))


def raise_crash(*_, **__):
    raise SimulatedCrash


@pytest.mark.long
@settings(max_examples=30)
@given(outcomes=st.lists(st.sampled_from(OUTCOMES), min_size=3, max_size=8), cap=st.integers(1, 5))
def test_limits_hold_for_any_sequence_of_outcomes_and_crashes(outcomes, cap):
    strategy = ScriptedStrategy(outcomes)
    with tempfile.TemporaryDirectory() as directory:
        project = Project.create(Path(directory))
        for _ in range(len(outcomes) + 1):
            with Repo.discover(project.root) as repo, suppress(SimulatedCrash, SignalInterrupt):
                state = run_loop(
                    LoopOptions(strategy.bind_session, lambda _: None),
                    repo,
                    "p",
                    lambda: LoopDefinition("p", cap=cap, max_cost=20),
                )
                if not state.is_active:
                    break
        path = state.path
        commits = project.git("log", "--reverse", "--format=%H", "--", path).split()
        logs = [runlog.parse_state_file(path, project.git("show", f"{commit}:{path}") + "\n") for commit in commits]

    assert not state.is_active
    assert strategy.charged_call_count <= state.iteration <= cap
    assert state.usage.cost_usd >= strategy.charged_call_count
    for previous_log, next_log in pairwise(logs):
        assert next_log.text.startswith(previous_log.text)
        assert next_log.state.iteration >= previous_log.state.iteration
        assert (next_log.state.usage.cost_usd or 0) >= (previous_log.state.usage.cost_usd or 0)
