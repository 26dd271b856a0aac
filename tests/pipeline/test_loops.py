"""Tests of `orchestrator loop`, which runs one pipeline loop."""

import socket

import pytest

from orchestrator.pipeline.artifacts import compute_cascade
from orchestrator.pipeline.reviews import CODE_RUBRIC, DESIGN_RUBRIC
from orchestrator.pipeline.static_checks import run_static_checks
from tests.pipeline.conftest import DOCUMENTS, REQUIREMENT, TOGGLES, create_reviewer
from tests.support.project import FIX_ONE
from tests.support.suite import build_replace_command

EVIDENCE = {"file": REQUIREMENT, "quote": "One and one make two"}
P1_RUBRIC = [name for name in DESIGN_RUBRIC if name not in ("alternatives", "consequences")]


def build_approval(rubric=P1_RUBRIC, **evidence):
    return {"verdict": "approve", "items": [{"rubric": name, "holds": True, **EVIDENCE, **evidence} for name in rubric]}


def build_rejection(problem, rubric="testable", **overrides):
    return {
        "verdict": "reject",
        "items": [{"rubric": rubric, "holds": False, "problem": problem, **EVIDENCE, **overrides}],
    }


def run_loop(project, name, *replies, level="on", agent="echo agent-output", side_effect=":", flags=()):
    project.commit({**DOCUMENTS, TOGGLES: f"{name}: {level}\n"})
    reviewer = create_reviewer(project, *replies, side_effect=side_effect)
    return project.run_cli(
        "loop", name, "--agent", project.create_agent(agent), "--reviewer", reviewer, "--json", *flags
    )


def test_disabled_loop_prints_notice_and_creates_no_files(project):
    result = project.run_cli("loop", "design_critic")
    assert result.exit_code == 0
    assert "is off" in result.stdout
    assert not (project.root / ".git/orchestrator").exists()


def test_custom_loop_has_default_cap_of_three(project):
    project.configure("loops:\n  tidy: {check: sh check.sh, goal: Tidy}")
    project.commit({TOGGLES: "tidy: on"})
    assert project.run_cli("loop", "tidy", "--agent", project.create_agent(FIX_ONE), "--json").json["cap"] == 3


@pytest.mark.parametrize(
    "reply",
    [
        "Looks good!",
        {"verdict": "approve", "items": []},
        build_approval(quote="not in the file"),
        build_approval(file="../reply-1"),
    ],
)
def test_invalid_verdict_counts_as_rejection(project, reply):
    result = run_loop(project, "design_critic", reply, build_approval())

    assert result.exit_code == 0
    assert result.json["iteration"] == 2
    assert project.read_calls() == []
    assert "In the previous attempt, the reviewer's reply was not valid" in project.read_prompt(2, "reviewer")


def test_reworded_finding_is_not_progress(project):
    result = run_loop(project, "design_critic", *map(build_rejection, "abcde"), flags=("--cap", "9"))

    assert result.json["stop_rule"] == "no-progress"
    assert result.json["iteration"] == 3


def test_reviewer_prompt_excludes_agent_output(project):
    run_loop(project, "design_critic", *map(build_rejection, "abcde"), flags=("--cap", "9"))

    assert "agent-output" not in project.read_prompt(3, "reviewer")


def test_completeness_stops_on_repeated_finding(project):
    assert (
        run_loop(project, "p0_completeness", build_rejection("a", "auth"), build_rejection("b", "auth")).json[
            "iteration"
        ]
        == 2
    )


def test_report_only_reverts_reviewer_edits_and_calls_no_agent(project):
    result = run_loop(
        project,
        "design_critic",
        build_rejection("vague"),
        level="report-only",
        side_effect=": > bugs; git commit -qam x; touch y",
    )

    assert result.exit_code == 0
    assert project.read_calls() == []
    assert project.git("status", "-s") == ""
    assert project.git("diff", "--name-only", "HEAD~2").split() == [
        "plan/current/critic-verdict-1.md",
        "plan/current/loop-state-design_critic.md",
    ]


def test_static_check_rejects_without_calling_reviewer(project):
    project.commit({"plan/current/requirements/req-002.md": "## Acceptance Criteria\n- x\n"})

    result = run_loop(project, "design_critic", build_approval())

    assert result.exit_code == 3
    assert project.read_calls("reviewer") == []


@pytest.mark.parametrize(("is_rewrite", "expected_agent_calls"), [(True, []), (False, [2])])
def test_demand_forbidden_by_ratchet_escalates_immediately(project, is_rewrite, expected_agent_calls):
    demand = build_rejection("make it three", "requirements", rewrite=is_rewrite)

    result = run_loop(project, "cross_model_review", demand, agent=build_replace_command(REQUIREMENT, "two", "three"))

    assert result.json["stop_rule"] == "blocked"
    assert project.read_calls() == expected_agent_calls
    assert "make it three" in result.stderr
    assert "the ratchet forbids" in result.stderr
    assert "One and one make two" in result.stderr


def test_review_includes_diff_and_records_same_model_fallback(project):
    project.commit({**DOCUMENTS, TOGGLES: "cross_model_review: on"})
    project.commit({"sum.py": "TWO = 1 + 1\n"})

    reviewer = create_reviewer(project, build_approval(CODE_RUBRIC))

    result = project.run_cli("loop", "cross_model_review", "--agent", reviewer, "--model", "m")

    assert result.exit_code == 0
    assert "+TWO = 1 + 1" in project.read_prompt(1, "reviewer")
    assert "- **Coding agent:** m\n- **Reviewer:** m\n- **Fallback:**" in project.read(
        "plan/current/review-verdict-1.md"
    )


def build_probe_plan(**probe):
    return {"probes": [{"criterion": "req-001-sum#1", **probe}]}


def test_probe_that_runs_tests_is_rejected_and_replaced(project):
    replies = build_probe_plan(command="pytest -q"), build_probe_plan(command="cat answer", contains="2")

    result = run_loop(project, "verify_by_execution", *replies, agent="echo 2 > answer")

    assert result.exit_code == 0
    assert project.read_calls("reviewer") == [1, 2]
    assert project.read_calls() == [3]


def test_unverifiable_criterion_is_reported(project):
    result = run_loop(project, "verify_by_execution", build_probe_plan(not_verifiable="needs real hardware"))
    assert result.exit_code == 0
    assert "needs real hardware" in result.stderr
    assert "not-verifiable" in project.read("plan/current/verification-report.md")


def test_telemetry_failure_is_reported_once_and_is_not_fatal(project):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        project.configure(f"telemetry: {{url: 'http://127.0.0.1:{unused_socket.getsockname()[1]}/'}}")
        result = run_loop(project, "design_critic", build_rejection("a"), build_approval())

    assert result.exit_code == 0
    assert result.stderr.count("Telemetry failed") == 1
    assert project.read(".git/orchestrator/telemetry.jsonl").count("\n") == 2


RISKS = "plan/current/risk-register.md"


@pytest.mark.parametrize(
    ("extra_documents", "expected_fragments"),
    [
        (
            {"plan/current/scope.md": "0000017 ADR-001, ADR-004 of 0000016, `ADR-9`\n```\nADR-8\n```\nADR-3"},
            [],
        ),
        ({"plan/current/scope.md": "See ADR-002."}, ["refers to ADR-002"]),
        ({RISKS: "| Mitigation | ID |\n|-|-|\n| a `x\\|y` | R-001 |\n| TBD | R-002 |\n"}, ["R-002 has no mitigation"]),
        ({REQUIREMENT: DOCUMENTS[REQUIREMENT] + "  - a\n  - b\n  - c\n- [ ] Two\n"}, []),
        ({REQUIREMENT: DOCUMENTS[REQUIREMENT] + "- a\n- b\n- c\n"}, ["has 4 criteria"]),
        ({"plan/current/design.md": "# Design\n"}, ["no Scope"]),
    ],
)
def test_static_checks_report_expected_findings(extra_documents, expected_fragments):
    summaries = [finding.summary for finding in run_static_checks({**DOCUMENTS, **extra_documents}, 3, {"ADR-3"})]
    assert len(summaries) == len(expected_fragments)
    for fragment, summary in zip(expected_fragments, summaries, strict=True):
        assert fragment in summary


def test_cascade_includes_transitive_references():
    adrs = {
        "plan/current/adr/ADR-001.md": "For REQ-001.",
        "plan/current/adr/ADR-002.md": "After ADR-001.",
        "plan/current/adr/ADR-003.md": "x",
    }
    assert compute_cascade({**DOCUMENTS, **adrs}, "plan/current/design.md") == [*DOCUMENTS, *list(adrs)[:2]]


@pytest.mark.long
def test_reviewer_edits_are_reverted_after_kill(project):
    project.commit({**DOCUMENTS, TOGGLES: "design_critic: on"})
    reviewer = create_reviewer(
        project, build_approval(), side_effect="[ $N != 1 ] || { : > bugs; sleep 0.05; kill -9 $PPID; }"
    )
    args = ("loop", "design_critic", "--agent", "true", "--reviewer", reviewer)
    project.run_subprocess(*args)

    assert project.run_cli(*args).exit_code == 0
    assert project.read("bugs") == "one\ntwo\nthree\n"
