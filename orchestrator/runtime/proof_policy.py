"""The completion policies that run the proof on a loop's passing work, and enforce `--require-proof`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from orchestrator.checks.findings import Finding
from orchestrator.loop.protocols import Candidate, CompletionPolicy, Evaluation
from orchestrator.proof.analyzers.clean_run import analyze_omitted_tests
from orchestrator.proof.prover import ANALYZERS, NO_PROOF_ANALYZERS, prove_change
from orchestrator.proof.result import Doubt, DoubtKind, ProofResult
from orchestrator.state import record_text

_WARNING_INSTRUCTIONS = (
    "This looks like a way to pass the check without doing the work. If it is, remove it and fix the cause. "
    "If the goal really needs it, keep it and explain why: the user will be asked to review it."
)


class ProofPolicy(CompletionPolicy):
    """Attaches a proof to passing work. Each warning becomes a finding once, if a call remains, and then a doubt."""

    def evaluate_pass(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        def list_new_warnings(result: ProofResult) -> list[Doubt]:
            if not candidate.can_continue:
                return []
            warnings = (doubt for doubt in result.doubts if doubt.warning_key)
            return [doubt for doubt in warnings if doubt.warning_key not in candidate.answered_warning_keys]

        change_set = candidate.proof_inputs.change_set
        if evaluation.guard_result.proposed_paths:  # The user decides whether the base tests still apply.
            change_set = replace(change_set, pinned_paths=frozenset())
        analyzers = NO_PROOF_ANALYZERS if candidate.state.definition.no_proof else ANALYZERS
        if evaluation.observation and not candidate.state.definition.no_proof:
            analyzers = (*analyzers, partial(analyze_omitted_tests, evaluation.observation))
        executor = candidate.proof_inputs.executor
        result = prove_change(change_set, executor, analyzers, lambda result: bool(list_new_warnings(result)))
        if result.findings:
            return replace(evaluation, findings=result.findings)
        if warnings := list_new_warnings(result):
            findings = tuple(Finding(doubt.message, _WARNING_INSTRUCTIONS, doubt.warning_key) for doubt in warnings)
            return replace(evaluation, findings=findings, warning_keys=tuple(doubt.warning_key for doubt in warnings))

        call_result = ProofResult(doubts=tuple(_find_call_doubts(candidate)), flaky_tests=candidate.state.flaky_tests)
        proof = call_result + result
        is_verified = evaluation.is_verified or bool(proof.evidence)
        return replace(evaluation, proof=proof, change_set=change_set, is_verified=is_verified)


class RequireProofPolicy(CompletionPolicy):
    """Turns each doubt into a finding. It must follow every policy that can add a doubt."""

    def evaluate_pass(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        if evaluation.proof is None or not evaluation.proof.doubts:
            return evaluation
        detail = "The check passes, but the work is done only when this doubt is resolved."
        findings = tuple(Finding(doubt.message, detail) for doubt in evaluation.proof.doubts)
        return replace(evaluation, findings=findings, proof=None)


def _find_call_doubts(candidate: Candidate) -> Iterator[Doubt]:
    call = candidate.call
    if call is None:
        return
    if call.unchanged_reason and not candidate.get_edited_paths():
        yield Doubt(DoubtKind.EMPTY_DIFF, f"The agent changed nothing, and says: {call.unchanged_reason}")
    if candidate.state.definition.goal and not call.is_successful:
        if call.blocked_reason:
            cause = f"the agent said that it is blocked ({call.blocked_reason})"
        else:
            cause = record_text.OUTCOME_TEXTS[call.outcome]
        message = f"The last turn did not finish, so part of the goal may be incomplete: {cause}."
        yield Doubt(DoubtKind.UNFINISHED_TURN, message)
