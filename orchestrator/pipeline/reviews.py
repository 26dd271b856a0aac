"""The three loops in which a reviewer evaluates the work against a rubric."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count

from orchestrator.checks.findings import Finding, Halt, Observation
from orchestrator.loop.protocols import StepContext
from orchestrator.pipeline import artifacts
from orchestrator.pipeline.artifacts import BRIEF, DESIGN, REQUIREMENTS, filter_documents
from orchestrator.pipeline.static_checks import run_static_checks
from orchestrator.pipeline.strategies import ReviewStrategy
from orchestrator.pipeline.verdicts import INVALID_REPLY_KEY, Verdict, VerdictItem, parse_verdict, strip_markup
from orchestrator.ratchet.criteria import parse_plan_items
from orchestrator.ratchet.engine import is_plan
from orchestrator.state.layout import PLAN_DIRECTORY
from orchestrator.state.runlog import escape_inline
from orchestrator.state.view import build_definition_view
from orchestrator.store.redaction import redact_paths
from orchestrator.system import globs
from orchestrator.system.text import truncate_middle

# A prompt includes at most `MAX_DOCUMENTS` documents. Each is truncated to an equal share of `TOTAL_LENGTH_LIMIT`
# characters, or to `MIN_LENGTH_LIMIT` if that is larger.
MAX_DOCUMENTS = 60
TOTAL_LENGTH_LIMIT = 120_000
MIN_LENGTH_LIMIT = 15_000

COMPLETENESS_RUBRIC = {
    "problem": "The problem is stated, with the user who has it.",
    "story": "There is a complete user story: as a, I want, so that.",
    "stack": "The stack is chosen, with nothing left to be decided.",
    "components": "The components are named.",
    "scope": "What is in scope, out of scope and deferred is each stated.",
    "non-functional": "A non-functional requirement has a number that can be measured.",
    "auth": "The approach to authentication is stated, even if it is none.",
    "risk": "A risk is given, with its likelihood and impact.",
}
DESIGN_RUBRIC = {
    "testable": "Each acceptance criterion can be observed to pass or fail.",
    "traced": "Each story has a requirement, and each requirement a story.",
    "alternatives": "Each decision compares realistic options.",
    "consequences": "Each decision states its costs.",
    "scope": "The scope excludes something that a reader might expect.",
    "risks": "Each risk has a mitigation that would work.",
    "measurable": "Each target has a number.",
    "consistent": "No two statements contradict each other.",
}
CODE_RUBRIC = {
    "requirements": "The diff meets every acceptance criterion.",
    "correct": "It handles the inputs and failures that it will encounter.",
    "tested": "Its tests would fail if it were wrong, and it does not special-case them.",
    "contained": "It does nothing unsafe, and nothing that was not requested.",
}


@dataclass(frozen=True)
class RubricReview(ReviewStrategy):
    """Review against `rubric`, and write each verdict to `plan/current/<verdict_prefix>-<number>.md`."""

    rubric: Mapping[str, str]
    verdict_prefix: str

    def collect_documents(self, step: StepContext) -> dict[str, str]:
        """Return the texts to include in the reviewer's prompt, by title."""
        return artifacts.read_documents(self.session.repo.root)

    def find_static_findings(self, step: StepContext) -> list[Finding]:
        """Return the findings that reject the work without a reviewer call."""
        return []

    def run_review(self, step: StepContext) -> Observation:
        reverted = next((weakening for weakening in step.reverted_weakenings if is_plan(weakening.path)), None)
        if reverted:
            demand = step.findings[0].summary
            reason = f"the reviewer demands ({demand}), and the ratchet forbids it: {reverted.path}: {reverted.detail}"
            return Observation(step.findings, halt=("blocked", reason))
        if static_findings := self.find_static_findings(step):
            files = self._render_verdict(step, "reject", static_findings, "the static checks")
            return Observation(tuple(static_findings), files=files)

        verdict, call = self.call_reviewer(
            step,
            "review.md.j2",
            Verdict,
            lambda reply: parse_verdict(reply, self.rubric, self.read_cited_file),
            rubric=self.rubric,
            material=_truncate_documents(self.collect_documents(step)),
        )
        if verdict is None:
            files = self._render_verdict(step, "reject", call.observation.findings, call.model)
            return replace(call.observation, files=files)
        findings = tuple(item.finding for item in verdict.failed_items)
        files = self._render_verdict(step, "reject" if findings else "approve", findings, call.model, verdict.items)
        return replace(
            call.observation, findings=findings, files=files, halt=self.find_halt(step, verdict.failed_items)
        )

    def find_halt(self, step: StepContext, failed_items: list[VerdictItem]) -> Halt | None:
        """Halt if one of `failed_items` demands an edit that the ratchet would revert: a retry cannot succeed."""
        for item in failed_items:
            is_editable = globs.matches_any(item.file, step.state.definition.allow_edit)
            if not item.rewrite or not is_plan(item.file) or is_editable:
                continue
            if guarded_text := self._find_guarded_text(item):
                conflict = f'the ratchet forbids changing the accepted "{guarded_text}"'
                return "blocked", f"the reviewer demands ({item.finding.summary}), and {conflict}"
        return None

    def _find_guarded_text(self, item: VerdictItem) -> str | None:
        """Return the guarded criterion or scope item that `item` quotes."""
        quote = strip_markup(item.quote).casefold()
        for plan_item in parse_plan_items(self.session.repo.read_disk_file(item.file)):
            text = strip_markup(plan_item.text).casefold()
            if plan_item.is_guarded and (quote in text or text in quote):
                return plan_item.text
        return None

    def _render_verdict(
        self,
        step: StepContext,
        verdict: str,
        findings: Iterable[Finding],
        reviewer: str,
        items: Iterable[VerdictItem] = (),
    ) -> dict[str, str]:
        """Return the next unused verdict path, mapped to the rendered verdict."""
        definition = step.state.definition
        repo = self.session.repo
        coding_model = definition.context.coding_model or definition.model or definition.agent
        text = self.session.templates.render(
            "verdict.md.j2",
            loop=build_definition_view(definition),
            verdict=verdict,
            findings=findings,
            items=[item for item in items if item.holds],
            maker=coding_model,
            reviewer=reviewer,
            same_model=reviewer in (coding_model, definition.agent),
            inline=escape_inline,
        )
        candidates = (f"{PLAN_DIRECTORY}/{self.verdict_prefix}-{number}.md" for number in count(1))
        path = next(candidate for candidate in candidates if not (repo.root / candidate).exists())
        return {path: redact_paths(text, repo)}


class CompletenessReview(RubricReview):
    """The `p0_completeness` loop. It reviews the brief and the design, and halts when a finding repeats."""

    def collect_documents(self, step: StepContext) -> dict[str, str]:
        return filter_documents(super().collect_documents(step), BRIEF, DESIGN)

    def find_halt(self, step: StepContext, failed_items: list[VerdictItem]) -> Halt | None:
        previous_identities = {finding.identity for finding in step.findings} - {INVALID_REPLY_KEY}
        for item in failed_items:
            if item.finding.identity in previous_identities:
                return "no-progress", f"the same gap was found twice: {item.finding.summary}"
        return super().find_halt(step, failed_items)


@dataclass(frozen=True)
class DesignReview(RubricReview):
    """The `design_critic` loop. It runs the static checks before it calls the reviewer."""

    max_criteria: int = 3

    def find_static_findings(self, step: StepContext) -> list[Finding]:
        external_adr_ids: set[str] | None = None
        if step.state.definition.phase != "P1":
            external_adr_ids = set()
            for path in self.session.repo.git.list_paths("ls-files"):
                if not path.startswith(f"{PLAN_DIRECTORY}/"):
                    external_adr_ids |= artifacts.extract_filename_ids(path)
        return run_static_checks(self.collect_documents(step), self.max_criteria, external_adr_ids)


class CrossModelReview(RubricReview):
    """The `cross_model_review` loop. It reviews the feature's diff against the requirements."""

    def collect_documents(self, step: StepContext) -> dict[str, str]:
        documents = super().collect_documents(step)
        requirements = filter_documents(documents, REQUIREMENTS)
        return {
            "the requirements": "\n\n".join(f"{path}:\n{text}" for path, text in requirements.items()),
            "the diff": self._compute_diff(self._find_base_revision(documents)),
        }

    def _find_base_revision(self, document_paths: Iterable[str]) -> str:
        """Return the parent of the commit that added the first of `document_paths`, or the empty tree."""
        repo = self.session.repo
        adding_commits = [
            repo.git("log", "-1", "--format=%H", "--diff-filter=A", "--no-renames", "--", path)
            for path in document_paths
        ]
        first_commit = repo.git.try_run("merge-base", "--octopus", *filter(None, adding_commits))
        parent = repo.git.resolve_object(f"{first_commit}^") if first_commit else None
        return parent or repo.get_empty_tree()

    def _compute_diff(self, base: str) -> str:
        """Return the diff from `base` to the worktree, including uncommitted changes and excluding `plan/`."""
        repo = self.session.repo
        workspace = self.session.workspace
        if workspace.take_snapshot().dirty:
            workspace.create_backup("reviewed")
        revision = workspace.current.rev or ""
        paths = [path for path in repo.list_changed_paths(base, revision) if not path.startswith("plan/")]
        if not paths:
            return ""
        return repo.git("diff", "--no-ext-diff", "--no-color", base, revision, "--", *paths[:2000])


def _truncate_documents(documents: Mapping[str, str]) -> dict[str, str]:
    included = list(documents.items())[:MAX_DOCUMENTS]
    if not included:
        return {}
    length_limit = max(TOTAL_LENGTH_LIMIT // len(included), MIN_LENGTH_LIMIT)
    return {title: truncate_middle(text, length_limit) for title, text in included}
