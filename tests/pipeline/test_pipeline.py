"""Tests of `orchestrator pipeline run`: phases, gates, the shared budget and reversals."""

import json
from pathlib import Path

import jsonschema
import pytest

from tests.conftest import REAL_ENVIRONMENT
from tests.pipeline.conftest import DEMO_AGENT, DEMO_REVIEWER, DOCUMENTS, REQUIREMENT, TOGGLES, create_reviewer
from tests.support.project import Project


def run_pipeline(project, *flags, agent=DEMO_AGENT):
    agent_flags = ("--agent", agent, "--reviewer", DEMO_REVIEWER)
    return project.run_cli("pipeline", "run", "brief.md", *agent_flags, "--check", "true", "--json", *flags)


@pytest.mark.long
def test_demo_completes_every_phase_despite_kills(project):
    result = project.run_subprocess("demo", "--pipeline")

    assert result.exit_code == 0, result.text
    assert result.stdout.count("Killed with SIGKILL") == 7
    assert "Proven. " in result.text
    for phase_number in range(7):
        assert f"P{phase_number}: Resuming: " in result.stderr
    finished_project = Project(Path(result.stdout.split()[-1]), project.external_directory)
    (archive,) = (finished_project.root / "plan/_archive").iterdir()
    assert "reject" in (archive / "critic-verdict-1.md").read_text()
    assert "expected 400; got 200" in (archive / "loop-state-verify_by_execution.md").read_text()
    assert (archive / "verification-report.md").read_text().count("| verified |") == 3
    assert "001-no-name.md | additive" in (archive / "revision-log.md").read_text()
    assert (archive / "requirements/req-002-greet.md").read_text().startswith("---\nversion: 2\n")
    assert "Reversal budget remaining | `1`" in (archive / "loop-state-pipeline.md").read_text()
    assert finished_project.git("status", "-s") == ""
    assert finished_project.git("ls-files", "plan/current") == ""
    assert finished_project.git("branch").split() == ["*", "main", "pipeline"]
    assert finished_project.git("rev-list", "--count", "pipeline") == "2"
    assert finished_project.run_cli("report", "--json").json["needs"] == []
    assert finished_project.run_cli("audit").exit_code == 0, finished_project.run_cli("audit").stdout
    description = finished_project.run_cli("report", "--markdown").stdout
    assert "- Verdict `granted`: `001-no-name.md`" in description
    assert "- Approved `plan/current/requirements/req-002-greet.md`: `a reversal" in description

    finished_project.git("reset", "-q", "HEAD~")  # Simulate a kill in P7, between the move and the commit.
    for _ in range(2):
        assert finished_project.run_cli("pipeline", "run", "brief.md").exit_code == 0
        assert finished_project.git("status", "-s") == ""
        assert len(list(archive.parent.iterdir())) == 1

    events = [json.loads(line) for line in finished_project.read(".git/orchestrator/telemetry.jsonl").splitlines()]
    toggled_loops = finished_project.read(TOGGLES).replace(":", "").split()
    toggled_events = [event for event in events if event["data"].get("loop_id", "design_critic") in toggled_loops]
    assert len({event["data"].get("loop_id", event["event"]) for event in toggled_events}) == 7
    corpus_directory = Path(REAL_ENVIRONMENT.get("ORCHESTRATOR_CORPUS", project.external_directory))
    for schema in corpus_directory.glob("**/telemetry-event.schema.json"):
        for event in toggled_events:
            jsonschema.validate(event, json.loads(schema.read_text()))


@pytest.mark.long
def test_gate_requires_unchanged_files_and_default_loops_are_off(demo_project):
    demo_project.commit({TOGGLES: None, "plan/.run-mode": None})
    design = "plan/current/design.md"

    first_result = run_pipeline(demo_project, "--to", "P1")
    assert first_result.exit_code == 4
    assert first_result.json["gate"] == "P0"
    assert "design_critic: off (default" in first_result.stderr
    demo_project.write({design: demo_project.read(design) + "\nFirst edit.\n"})
    assert demo_project.run_cli("approve").exit_code == 2
    assert run_pipeline(demo_project).exit_code == 4
    assert demo_project.run_cli("approve").exit_code == 0
    demo_project.write({design: demo_project.read(design) + "\nSecond edit.\n"})
    assert run_pipeline(demo_project).json["gate"] == "P0"
    assert demo_project.run_cli("approve").exit_code == 0
    assert run_pipeline(demo_project, "--to", "P1").json["gate"] == "P1"
    assert demo_project.run_cli("approve").exit_code == 0
    assert run_pipeline(demo_project, "--to", "P1").exit_code == 0

    assert [row["id"] for row in demo_project.run_cli("status", "--json").json] == ["p0", "p1", "pipeline"]
    assert not list(demo_project.root.glob("plan/current/*verdict*"))


@pytest.mark.long
def test_budget_covers_agents_and_reviewers_across_restarts(demo_project):
    assert run_pipeline(demo_project, "--max-cost", "0.25").exit_code == 4
    assert demo_project.run_cli("approve").exit_code == 0

    result = run_pipeline(demo_project)
    assert result.exit_code == 3
    assert result.json["stop_rule"] == "budget"
    assert result.json["cost_usd"] == pytest.approx(0.3)

    demo_project.run_cli("extend", "pipeline", "--max-cost", "9", "--reason", "continue")
    assert run_pipeline(demo_project, "--to", "P1").json["cost_usd"] == pytest.approx(0.6)


REPORT_SECTIONS = (
    "What Is Blocked",
    "Binding Upstream Artifact",
    "Attempts Made",
    "Evidence",
    "Proposed Correction Scope",
)
ASSESSMENT = {
    "real_blocker": True,
    "owner": REQUIREMENT,
    "classification": "additive",
    "reason": "r",
    "file": REQUIREMENT,
    "quote": "US-001",
}


def prepare_reversal(project, *assessments, initial_sections=REPORT_SECTIONS):
    """Return a function that runs the pipeline from P4 with an agent that the requirement always blocks.

    The first defect report has `initial_sections`. During rework, the agent also edits files outside the cascade.
    """
    plan_text = "tasks: [{id: req-001-sum, name: Sum, done: true}]\nid: sum\n"
    project.commit(
        {
            **DOCUMENTS,
            TOGGLES: "reversal_protocol: on",
            "brief.md": "# Sum",
            "plan/current/plan.yml": plan_text,
            "plan/.run-mode": "continuous",
        }
    )
    for name, titles in (("report", initial_sections), ("complete", REPORT_SECTIONS)):
        (project.external_directory / name).write_text("".join(f"## {title}\n\nREQ-001\n\n" for title in titles))
    agent = project.create_agent(f"""
        reports=plan/current/defect-reports; mkdir -p $reports
        case $ORCHESTRATOR_LOOP in
        validate*) cp $OUT/report $reports/$(wc -l < $OUT/agent-calls | tr -d ' ')-x.md
            echo '{{"blocked": "it"}}' > $RESULT ;;
        reversal*) cp $OUT/complete $reports/1-x.md ;;
        rework*) echo "Note $$" >> {REQUIREMENT}; echo stray >> bugs; touch stray ;;
        esac
    """)
    reviewer = create_reviewer(project, *assessments)
    flags = ("--from", "P4", "--agent", agent, "--reviewer", reviewer, "--check", "sh check.sh")
    return lambda: project.run_cli("pipeline", "run", "brief.md", "--json", *flags)


@pytest.mark.long
def test_third_reversal_escalates_and_rework_is_limited_to_cascade(project):
    resume_pipeline = prepare_reversal(project, ASSESSMENT)

    for _ in range(2):
        result = resume_pipeline()
        assert result.exit_code == 3, result.text
        assert result.json["stop_rule"] == "budget"
        assert len(project.read_calls("reviewer")) == 3

    assert project.read(REQUIREMENT).count("Note") == 2
    assert project.read("bugs") == "one\ntwo\nthree\n"
    assert project.git("ls-files", "stray", "*.ratchet-approve") == ""
    assert project.run_cli("audit").exit_code == 0, project.run_cli("audit").stdout


@pytest.mark.long
def test_altering_report_requires_approval_once_complete(project):
    resume_pipeline = prepare_reversal(
        project, {**ASSESSMENT, "classification": "altering"}, initial_sections=REPORT_SECTIONS[:3]
    )

    result = resume_pipeline()

    assert result.exit_code == 4
    assert result.json["gate"] == "reversal-1-x"
    assert "Note" not in project.read(REQUIREMENT)
    assert 'has no "Evidence" section' in project.read_prompt(2)
    assert project.run_cli("approve").exit_code == 0
    assert "Reversal granted" in resume_pipeline().stderr


def test_report_denied_by_user_is_recorded_against_artifact(project):
    resume_pipeline = prepare_reversal(project, {**ASSESSMENT, "classification": "altering"})
    assert resume_pipeline().exit_code == 4

    project.run_cli("approve", "--reject", "--reason", "The requirement stands")
    resume_pipeline()
    project.run_cli("extend", "validate", "--reason", "try again")

    assert "repeats a report that was denied" in resume_pipeline().stderr


def test_denied_report_escalates_and_repeat_requires_approval(project):
    resume_pipeline = prepare_reversal(project, {**ASSESSMENT, "real_blocker": False})

    assert resume_pipeline().json["stop_rule"] == "blocked"
    project.run_cli("extend", "validate", "--reason", "try again")

    result = resume_pipeline()
    assert result.exit_code == 4
    assert "repeats a report that was denied" in result.stderr


def test_invalid_start_phase_creates_no_commit(demo_project):
    assert run_pipeline(demo_project, "--from", "P3").exit_code == 2
    assert demo_project.git("ls-files", "plan/current") == ""


def test_agent_editing_run_mode_is_tampering(demo_project):
    assert run_pipeline(demo_project, agent="echo other > plan/.run-mode").json["stop_rule"] == "tamper"


def test_pipeline_plan_cannot_run_outside_pipeline(project):
    project.commit({**DOCUMENTS, "brief.md": "# Sum"})

    result = run_pipeline(project, "--from", "P3", agent="true")

    assert result.exit_code == 3
    assert "`orchestrator pipeline run`" in result.stderr
    assert project.run_cli("plan", "run").exit_code == 2
