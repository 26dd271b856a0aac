"""`--second-opinion`: a reviewer compares the final diff with the goal. It can prevent "done", but never cause it."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from orchestrator.agents.structured import InvalidReplyError, parse_reply
from orchestrator.checks.findings import Finding
from orchestrator.loop.protocols import Candidate, CompletionPolicy, Evaluation
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.result import DoubtKind, ProofResult
from orchestrator.runtime.agent_client import AgentClient
from orchestrator.runtime.session import LoopSession
from orchestrator.state.budget import ResourceUsage
from orchestrator.store.events import CheckStarted
from orchestrator.system.text import to_single_line, truncate_middle

MAX_DIFF_LENGTH = 120_000


class ReviewerReply(BaseModel):
    """The JSON that the reviewer must return."""

    verdict: Literal["approve", "reject"]
    problems: list[str] = []


@dataclass(frozen=True)
class SecondOpinionPolicy(CompletionPolicy):
    """Must follow the proof's policy, because a review that fails is recorded as a doubt."""

    session: LoopSession

    def evaluate_pass(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        state, session = candidate.state, self.session
        if evaluation.guard_result.proposed_paths:
            return evaluation  # The diff is not final until the user has reviewed the proposals.
        if state.exhausted_limit or not session.control.has_budget_after(ResourceUsage()):
            return _add_doubt(evaluation, "the budget is spent")

        definition = state.definition
        change_set = candidate.proof_inputs.change_set
        client = AgentClient(session, state)
        prompt = session.templates.render("second-opinion.md.j2", goal=definition.goal, diff=self._get_diff(change_set))
        request = client.build_request(prompt, model=None if definition.reviewer else definition.model, role="reviewer")
        session.emit(CheckStarted("the reviewer"))
        reviewer = definition.reviewer or definition.agent or ""
        reply, usage = client.call_read_only(reviewer, replace(request, on_text=lambda _: None))

        assert evaluation.observation is not None
        observation = replace(evaluation.observation, usage=ResourceUsage(usage.cost_usd, usage.tokens), is_billed=True)
        evaluation = replace(evaluation, observation=observation)
        if reply.outcome != "ok":
            return _add_doubt(evaluation, f"the call failed ({reply.error or reply.outcome})")
        try:
            review = parse_reply(reply.text, ReviewerReply)
        except InvalidReplyError as error:
            return _add_doubt(evaluation, f'{error}, and it said "{to_single_line(reply.text)}"')
        if review.verdict == "approve":
            return evaluation
        # The reviewer's wording differs each time, so progress is detected by the tree that it rejects.
        findings = tuple(map(_build_finding, review.problems or [reply.text]))
        return replace(evaluation, findings=findings, progress_keys=(change_set.head_tree,))

    def _get_diff(self, change_set: ChangeSet) -> str:
        options = ("--patch", "--find-renames", "--no-color")
        diff = change_set.repo.git("diff-tree", *options, change_set.base_tree, change_set.head_tree)
        return truncate_middle(self.session.secrets.sanitize_text(diff), MAX_DIFF_LENGTH) or "(Nothing was changed.)"


def _build_finding(problem: str) -> Finding:
    summary = to_single_line(f"the reviewer objects: {problem}", 280)
    return Finding(summary, truncate_middle(problem, 3000), key="the reviewer objects")


def _add_doubt(evaluation: Evaluation, cause: str) -> Evaluation:
    assert evaluation.proof is not None
    doubt = ProofResult.from_doubt(DoubtKind.NO_SECOND_OPINION, f"No second opinion was given: {cause}.")
    return replace(evaluation, proof=evaluation.proof + doubt)
