"""Tests of rejected gates, stale verdicts, task carryover after a reversal, and Planifest's file formats."""

import json

import pytest

from tests.pipeline.conftest import DOCUMENTS, REQUIREMENT, TOGGLES, create_reviewer

pytestmark = pytest.mark.long

SECURITY_REPORT = "plan/current/security-report.md"
REPORT_TEMPLATE = "## Threat Model (STRIDE)\n\nOdd input.\n\n## Summary\n\n{}\n"
FIX_SUM = "echo 'echo $(($1 + $2))' > sum.sh"


@pytest.fixture
def run_feature(project):
    """A function that runs a feature that is ready for P3. It has no brief, and has Planifest's P5 and P6 outputs."""
    documents = {SECURITY_REPORT: REPORT_TEMPLATE.format("Low."), "plan/current/recommendations.md": "None.\n"}
    project.commit({**DOCUMENTS, **documents, "plan/.run-mode": "continuous\n", "sum.sh": "echo 0\n"})

    def run_pipeline(script, *flags, first_phase="P3"):
        common_flags = ("--agent", project.create_agent(script), "--check", "test $(sh sum.sh 2 2) = 4", "--json")
        return project.run_cli("pipeline", "run", "--from", first_phase, *common_flags, *flags)

    return run_pipeline


def test_planifest_feature_runs_to_p9_without_skipped_phase(project, run_feature):
    project.commit({SECURITY_REPORT: None, "plan/current/.skips": "P5: skipped by human, no input\n"})
    assert run_feature(FIX_SUM, "--dry-run").json["phases"] == ["P3", "P4", "P6", "P7"]

    result = run_feature(FIX_SUM, "--to", "P9")

    assert result.exit_code == 0
    assert result.json["proof"] == "proven"
    assert project.read_calls() == [1]
    (report,) = (project.root / "plan/_archive").glob("*/build-report.md")
    assert "skipped P5: skipped by human, no input" in report.read_text()
    assert "| P3 | design.req-001-sum | 1 of 3 | 0 | 0 |" in report.read_text()
    assert project.git("show", f"{result.json['branch']}:sum.sh") == "echo $(($1 + $2))"


def test_open_critical_finding_stops_at_gate_that_can_be_rejected(project, run_feature):
    project.commit({SECURITY_REPORT: REPORT_TEMPLATE.format("- Injection. Severity: Critical. Open.")})
    script = (
        f"{FIX_SUM}; ! grep -q 'Quote them' $ORCHESTRATOR_PROMPT_FILE || sed -i.old s/Open/Fixed/ {SECURITY_REPORT}"
    )
    assert run_feature(script).exit_code == 4
    assert project.git("ls-files", "plan/_archive") == ""

    assert project.run_cli("approve", "--reject").exit_code == 2
    assert project.run_cli("approve", "--reject", "--reason", "Quote them").exit_code == 0

    assert run_feature(script).json["status"] == "done"


def test_rejected_design_returns_with_changed_paths(project, run_feature):
    design = "plan/current/design.md"
    project.commit(
        {"plan/current/feature-brief.md": "# Sums\n", design: DOCUMENTS[design] + "\n## Open Questions\n\n- Floats?\n"}
    )
    script = f"sed -i.old /Floats/d {design}; rm {design}.old"
    assert run_feature(script, first_phase="P0").json["questions"] == ["Floats?"]

    project.run_cli("approve", "--reject", "--reason", "Whole numbers only")
    summary = run_feature(script, first_phase="P0").json

    assert "Whole numbers only" in project.read_prompt(1)
    assert summary["gate"] == "P0"
    assert summary["changed"] == [design]
    assert summary["questions"] == []


def test_verification_reruns_after_subsequent_phase_changes_code(project, run_feature):
    project.commit({TOGGLES: "verify_by_execution: on\n", SECURITY_REPORT: None})
    probe = {"criterion": "req-001-sum#1", "command": "sh sum.sh 1 1", "contains": "2"}
    script = f"""case $ORCHESTRATOR_LOOP in
        p5) printf '## Threats\\nOdd input.\\n## Findings\\nNone.\\n' > {SECURITY_REPORT}; echo 'echo 4' > sum.sh ;;
        *) {FIX_SUM} ;; esac"""

    result = run_feature(script, "--reviewer", create_reviewer(project, {"probes": [probe]}))

    assert result.json["status"] == "done"
    assert project.read("sum.sh") == "echo $(($1 + $2))\n"


def test_reversal_preserves_finished_and_blocked_task_work(project, run_feature):
    second_requirement = "plan/current/requirements/req-002-show.md"
    project.commit(
        {
            TOGGLES: "reversal_protocol: on\n",
            REQUIREMENT: DOCUMENTS[REQUIREMENT] + "\n## Notes\n\nREQ-002 shows it.\n",
            second_requirement: DOCUMENTS[REQUIREMENT] + "\n## Dependencies\n\n- REQ-001\n",
        }
    )
    titles = ("What Is Blocked", "Binding Upstream Artifact", "Attempts Made", "Evidence", "Proposed Correction Scope")
    project.write({"../defect": "".join(f"## {title}\n\nreq-002-show.md is silent.\n\n" for title in titles)})
    assessment = {
        "real_blocker": True,
        "owner": second_requirement,
        "classification": "additive",
        "reason": "It is silent.",
    }
    script = f"""case $ORCHESTRATOR_LOOP in
        *sum) {FIX_SUM} ;;
        rework) printf '\\n## Notes\\n\\nIn decimal.\\n' >> {second_requirement} ;;
        *show) touch first; mkdir plan/current/defect-reports; cp $OUT/defect plan/current/defect-reports/001-base.md
            echo '{json.dumps({"blocked": "which base?"})}' > $RESULT ;;
        *show-2) touch second ;; esac"""

    result = run_feature(
        script,
        "--to",
        "P3",
        "--reviewer",
        create_reviewer(project, {**assessment, "file": second_requirement, "quote": "US-001"}),
    )

    assert result.exit_code == 0
    assert len(project.read_calls()) == 4
    assert project.git("ls-files", "first", "second") == "first\nsecond"


def test_close_accepts_unmanaged_active_state_file(project):
    project.commit({"plan/current/loop-state-critic.md": '---\ntitle: "Critic"\nstatus: "active"\n---\n# Critic\n'})

    assert project.run_cli("close", "critic", "--json").json["status"] == "escalated"
    assert project.git("status", "-s") == ""
