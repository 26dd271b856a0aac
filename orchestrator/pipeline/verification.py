"""The `verify_by_execution` loop: a reviewer writes a probe for each criterion once, and each iteration runs them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from orchestrator.checks.findings import Finding, Observation, compute_fingerprint
from orchestrator.loop.protocols import StepContext
from orchestrator.pipeline import artifacts
from orchestrator.pipeline.artifacts import DESIGN, REQUIREMENTS, filter_documents
from orchestrator.pipeline.probes import ProbePlan, parse_probe_plan, run_probe, run_service
from orchestrator.pipeline.strategies import ReviewStrategy
from orchestrator.planning.planners.decisions import read_decision, serialize_decision
from orchestrator.state.layout import PLAN_DIRECTORY, get_decision_path
from orchestrator.state.runlog import escape_inline
from orchestrator.store.events import Notice
from orchestrator.store.redaction import expand_placeholders, insert_placeholders, redact_paths
from orchestrator.system.text import to_single_line, truncate_middle

REPORT_PATH = f"{PLAN_DIRECTORY}/verification-report.md"


@dataclass(frozen=True)
class VerificationStrategy(ReviewStrategy):
    service_command: str | None  # This comes from the user's config, and overrides the reviewer's command.

    def run_review(self, step: StepContext) -> Observation:
        documents = artifacts.read_documents(self.session.repo.root)
        criteria = {
            criterion.id: criterion.text
            for path, text in filter_documents(documents, REQUIREMENTS).items()
            for criterion in artifacts.parse_criteria(path, text)
        }
        if not criteria:
            finding = Finding(f"{REQUIREMENTS} holds no criteria")
            return Observation((finding,), halt=("blocked", "there is nothing to verify"))
        plan, observation = self._load_or_request_plan(step, criteria, documents.get(DESIGN, ""))
        if plan is None:
            return observation
        findings, report = self._run_probes(step, plan, criteria)
        return replace(observation, findings=tuple(findings), files={**observation.files, REPORT_PATH: report})

    def _load_or_request_plan(
        self, step: StepContext, criteria: Mapping[str, str], design: str
    ) -> tuple[ProbePlan | None, Observation]:
        """Return the probe plan for `criteria`, or None if the reviewer's reply is invalid, and the call's result."""
        repo = self.session.repo
        # The plan is stored as a decision, which the coding agent cannot edit to match its implementation.
        decision_name = f"probes-{compute_fingerprint(map(' '.join, criteria.items()))}"
        if decision := read_decision(repo, get_decision_path(decision_name)):
            return ProbePlan.model_validate(expand_placeholders(decision["value"], repo)), Observation()
        plan, call = self.call_reviewer(
            step,
            "probes.md.j2",
            ProbePlan,
            lambda reply: parse_probe_plan(reply, criteria, step.state.definition.check, bool(self.service_command)),
            criteria=criteria,
            service=self.service_command,
            design=truncate_middle(design, 20_000),
        )
        if plan is None:
            return None, call.observation
        value = insert_placeholders(plan.model_dump(exclude_defaults=True), repo)
        return plan, replace(call.observation, files=serialize_decision(decision_name, value))

    def _run_probes(self, step: StepContext, plan: ProbePlan, criteria: Mapping[str, str]) -> tuple[list[Finding], str]:
        """Run `plan`, and return a finding for each failed probe and the text of the verification report."""
        session = self.session
        log_path = session.get_log_path(step.state, "service.log")
        with run_service(session, self.service_command or plan.service, log_path) as (port, startup_error):
            results = [(probe.criterion, run_probe(session, probe, port, startup_error)) for probe in plan.probes]
        findings = []
        rows = []
        for criterion_id, result in results:
            label = f"{criterion_id}: {criteria[criterion_id]}"
            if result.outcome == "failed":
                summary = to_single_line(f"{label}: `{result.action}` {result.detail}", 280)
                findings.append(Finding(summary, f"{result.action}\n{result.detail}", key=criterion_id))
            elif result.outcome == "not-verifiable":
                session.emit(Notice(to_single_line(f"Not verifiable: {label}: {result.detail}", 400)))
            # These keys are variables of a released template.
            rows.append((criterion_id, {"result": result.outcome, "how": result.action, "what": result.detail}))
        report = session.templates.render(
            "verification-report.md.j2", rows=rows, criteria=criteria, inline=escape_inline
        )
        return findings, redact_paths(report, session.repo)
