"""Guidance variants, and replanning during a run."""

import json
from collections import Counter

import pytest

from orchestrator.config.planning import PlannerSettings
from orchestrator.planning.planners.scores import Score
from orchestrator.planning.planners.variants import choose_variant

SCORES = {"a": Score(50, 100, 50, 10.0), "b": Score(50, 100, 90, 10.0), "c": Score(1, 2, 1, 1.0)}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"a": 0.5, "b": 0.25, "c": 0.25}),
        ({"policy": "epsilon-greedy", "epsilon": 0.3}, {"a": 0.1, "b": 0.8, "c": 0.1}),
        ({"policy": "ucb"}, {"c": 1}),
        ({"policy": "ucb", "rollout": {"mode": "shadow", "candidate": "c"}}, {"b": 1}),
        ({"policy": "ucb", "rollout": {"mode": "canary", "candidate": "c", "share": 0.2}}, {"b": 0.8, "c": 0.2}),
    ],
)
def test_propensity_matches_selection_frequency(settings, expected):
    planner = PlannerSettings(variants={"a": {"weight": 2}, "b": {}, "c": {}}, **settings)

    choices = [choose_variant(planner, f"goal {n}", SCORES) for n in range(4000)]

    assert {choice.variant: choice.propensity for choice in choices} == pytest.approx(expected)
    frequencies = {name: count / 4000 for name, count in Counter(choice.variant for choice in choices).items()}
    assert frequencies == pytest.approx(expected, abs=0.03)


def create_plan(project, drafts, **planner):
    """Run `plan new` with a planner agent that replies with the next of `drafts` on each call, at $1 a call."""
    for number, tasks in enumerate(drafts, 1):
        (project.external_directory / f"draft-{number}").write_text(json.dumps({"tasks": tasks, "summary": "s"}))
    script = """cat $OUT/draft-$(wc -l < $OUT/planner-calls | tr -d ' '); echo '{"cost_usd": 1}' > $RESULT"""
    coding_agent = project.create_agent("""grep -q impossible $ORCHESTRATOR_PROMPT_FILE || touch $ORCHESTRATOR_TASK
echo '{"cost_usd": 0.25}' > $RESULT""")
    settings = {
        "agent": coding_agent,
        "check": "true",
        "cap": 1,
        "planner": {"agent": project.create_agent(script, "planner"), **planner},
    }
    project.configure(json.dumps(settings))
    assert project.run_cli("plan", "new", "do it").exit_code == 0


def test_variant_is_included_in_prompt_and_scored_by_run(project):
    create_plan(
        project, [[{"id": "a", "name": "A"}]], policy="ucb", variants={"one": {"guidance": "Be brief."}, "two": {}}
    )
    assert "Be brief." in project.read_prompt(0, "planner")

    assert project.run_cli("plan", "new", "do it").exit_code == 0
    assert len(project.read_calls("planner")) == 1

    project.run_cli("plan", "run")

    scores = project.run_cli("plan", "variants", "--json").json
    assert scores["one"]["tasks_per_dollar"] == 4
    assert scores["two"]["runs"] == 0


@pytest.mark.long
def test_escalation_triggers_replan_within_committed_limit(project):
    finished_task = {"id": "a", "name": "A"}
    drafts = [[finished_task, {"id": "b", "name": name}] for name in ("impossible", "still impossible", "easy")]
    create_plan(project, drafts)

    for _ in range(2):
        result = project.run_cli("plan", "run", "--replan", "1", "--json")
        assert result.exit_code == 3
        assert result.json["cost_usd"] == 1.75
        assert len(project.read_calls("planner")) == 2
    assert "b stopped (cap" in project.read_prompt(0, "planner")

    result = project.run_cli("plan", "run", "--replan", "2", "--json")
    assert result.exit_code == 0
    assert result.json["cost_usd"] == 3
    assert len(project.read_calls()) == 4
    assert project.run_cli("audit").exit_code == 0
