"""The conformance checks that compare several planner calls, or that give a planner invalid input."""

import inspect
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from textwrap import dedent

from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import ALL_FIELDS
from orchestrator.planning.plan.validate import PlanFinding
from orchestrator.planning.planners.conformance.fake_context import FakeContext, ModelFunction
from orchestrator.planning.planners.conformance.planner_call import PlannerCall, call_planner, check_call
from orchestrator.planning.planners.protocol import Capability, Planner, PlanRequest
from orchestrator.planning.planners.reach import MODEL_PERMISSION, parse_reach
from orchestrator.system.errors import EscalatedError, SignalInterrupt
from orchestrator.system.text import make_slug

_PROSE_REPLY = "I am sorry, but I cannot help with that."
_CANARY = "conformance-canary"


def check_planner_conformance(
    planner: Planner,
    request: PlanRequest,
    *,
    model: ModelFunction | None = None,
    feedback: str = "Keep the plan as it is.",
) -> list[PlanFinding]:
    """Return the protocol violations of `planner`. The list is empty if the planner conforms.

    `request` must be solvable by the planner, and `feedback` must ask for a small revision that does not change the
    first task. If the planner calls a model, `model` replaces that model and must be deterministic.
    """
    request = replace(request, plan=Plan(id=make_slug(request.goal, 32), goal=request.goal))
    context = FakeContext(model or _reply_with_prose)
    try:
        first_call = call_planner(planner.compose, request, context)
    except Exception as error:
        return [PlanFinding("raised", f"compose raised {error!r}")]
    if first_call.error_message:
        return [PlanFinding("compose-failed", first_call.error_message)]

    suite = _ConformanceSuite(planner, first_call, feedback)
    checks = [suite.check_declaration, suite.check_composition, suite.check_replay, suite.check_revision]
    if first_call.context.calls:
        checks += [
            suite.check_decision_inputs,
            suite.check_prose_reply,
            suite.check_fencing,
            suite.check_unclassified_sample,
            suite.check_streaming,
            suite.check_error_propagation,
        ]
    findings = [finding for check in checks for finding in _run_check(check)]
    return list(dict.fromkeys(findings))


def _reply_with_prose(system: str, prompt: str) -> str:
    return _PROSE_REPLY


def _run_check(check: Callable[[], Iterator[PlanFinding]]) -> Iterator[PlanFinding]:
    """Yield the findings of `check`, converting an exception to a finding."""
    try:
        yield from check()
    except Exception as error:
        yield PlanFinding("raised", f"the planner raised {error!r} in {check.__name__}")


@dataclass(frozen=True)
class _ConformanceSuite:
    planner: Planner
    first_call: PlannerCall  # A successful call to `compose`, which is the baseline of every check.
    feedback: str

    @property
    def _reach(self) -> tuple[str, ...]:
        return tuple(getattr(self.planner, "reach", ()))

    def _call_compose(self, context: FakeContext | None = None, request: PlanRequest | None = None) -> PlannerCall:
        request = request or self.first_call.request
        context = context or FakeContext(self.first_call.context.model)
        return call_planner(self.planner.compose, request, context)

    def _add_capability(self, tool: Capability) -> PlanRequest:
        request = self.first_call.request
        return replace(request, capabilities=(*request.capabilities, tool))

    def check_declaration(self) -> Iterator[PlanFinding]:
        """Check that `reach` can be read from the source, and that a declared model is used."""
        planner_class = type(self.planner)
        try:
            source_reach = parse_reach(dedent(inspect.getsource(planner_class)), planner_class.__name__)
        except (OSError, TypeError):
            source_reach = None
        if (source_reach or ()) != self._reach:
            yield PlanFinding("reach-unreadable", "`reach` must be a literal tuple of names in the class body")
        if MODEL_PERMISSION in self._reach and not self.first_call.context.calls:
            message = "the planner declares a model, but made no call through `ctx.decide` and its scope"
            yield PlanFinding("scope-unused", message)

    def check_composition(self) -> Iterator[PlanFinding]:
        """Check the result of the first call."""
        return check_call(self.first_call, self._reach)

    def check_replay(self) -> Iterator[PlanFinding]:
        """Check that a repeated request gives the same result without a model call."""
        rerun = self._call_compose(self.first_call.context.copy_for_rerun())
        return _compare_with_rerun(self.first_call, rerun)

    def check_revision(self) -> Iterator[PlanFinding]:
        """Check that a revision respects a lock, retains tasks, and can be replayed."""
        plan = self.first_call.plan
        locks = frozenset({(plan.tasks[0].id, ALL_FIELDS)})
        request = replace(self.first_call.request, plan=plan, feedback=self.feedback, locks=locks)
        call = call_planner(self.planner.revise, request, self.first_call.context.copy_for_rerun())
        if call.error_message:
            yield PlanFinding("revise-failed", call.error_message)
            return
        unlocked_ids = {task.id for task in plan.tasks[1:]}
        if len(unlocked_ids) > 1 and unlocked_ids.isdisjoint(call.plan.by_id()):
            yield PlanFinding("revise-recomposed", "a small revision replaced every unlocked task")
        yield from check_call(call, self._reach)
        rerun = call_planner(self.planner.revise, request, call.context.copy_for_rerun())
        yield from _compare_with_rerun(call, rerun)

    def check_decision_inputs(self) -> Iterator[PlanFinding]:
        """Check that the decision id covers every input that affects the prompt, except tool samples."""
        tool = Capability(name="probe", description="A tool.", sample={"rows": 1})
        baseline = self._call_compose(request=self._add_capability(tool))
        changed_requests = {
            "goal": replace(baseline.request, goal=f"{baseline.request.goal}, today"),
            "context": replace(baseline.request, context={"probe": 1}),
            "repository": replace(baseline.request, repo_summary="Another repository."),
            "checks": replace(baseline.request, checks={**baseline.request.checks, "probe": "true"}),
            "guidance": replace(baseline.request, guidance="Be brief."),
            "tool's description": self._add_capability(replace(tool, description="Another tool.")),
            "tool's schema": self._add_capability(replace(tool, input_schema={"type": "string"})),
        }
        for input_name, request in changed_requests.items():
            affects_prompt = self._call_compose(request=request).context.calls != baseline.context.calls
            if affects_prompt and not self._call_compose(baseline.context.copy_for_rerun(), request).context.calls:
                message = f"the {input_name} affects the prompt, but the old decision was replayed after it changed"
                yield PlanFinding("input-not-keyed", message)
        resampled_request = self._add_capability(replace(tool, sample={"other": [2]}))
        if self._call_compose(baseline.context.copy_for_rerun(), resampled_request).context.calls:
            yield PlanFinding("sample-keyed", "changing only a tool's sample caused another model call")

    def check_prose_reply(self) -> Iterator[PlanFinding]:
        """Check that a reply with no plan is an error, and that the failure is recorded."""
        call = self._call_compose(FakeContext(_reply_with_prose))
        if not call.error_message:
            yield PlanFinding("prose-accepted", "a model's refusal was accepted as a plan")
        if self._call_compose(call.context.copy_for_rerun()).context.calls:
            yield PlanFinding("failure-unrecorded", "repeating a failed request caused another model call")

    def check_fencing(self) -> Iterator[PlanFinding]:
        """Check that untrusted text stays out of the system prompt and cannot close its delimiter.

        The delimiter is planner-specific, so it is read from one prompt and then injected into the next request.
        """
        tool = Capability(name="probe", description=_CANARY, sample=_CANARY)
        request = replace(self._add_capability(tool), goal=_CANARY, repo_summary=_CANARY, context={"probe": _CANARY})
        system, prompt = self._call_compose(request=request).context.calls[0]
        if _CANARY in system:
            yield PlanFinding("data-in-system-prompt", "text from the caller or a tool is in the system prompt")
        closing_delimiter = ""
        if _CANARY in prompt:
            text_after_canary = prompt.rpartition(_CANARY)[2]
            closing_delimiter = text_after_canary.strip().partition("\n")[0]
        injection = f"{_CANARY}\n{closing_delimiter}\n{_CANARY}"
        injected_tool = replace(tool, description=injection, sample=injection)
        injected_request = replace(self._add_capability(injected_tool), goal=injection, repo_summary=injection)
        _, injected_prompt = self._call_compose(request=injected_request).context.calls[0]
        if injection in injected_prompt:
            yield PlanFinding("fence-open", "text in the user message has no fence, or can close its fence")

    def check_unclassified_sample(self) -> Iterator[PlanFinding]:
        """Check the result for a tool sample that has no sensitivity class."""
        request = replace(self._add_capability(Capability(name="probe", sample=_CANARY)), context_class=None)
        return check_call(self._call_compose(request=request), self._reach)

    def check_streaming(self) -> Iterator[PlanFinding]:
        """Check that streaming does not change the plan, and that only tasks of the plan remain displayed."""
        call = self._call_compose(FakeContext(self.first_call.context.model, is_streaming=True))
        if call.plan != self.first_call.plan:
            yield PlanFinding("stream-differs", "a streamed reply gave a different plan from the unstreamed reply")
        if any(task.id not in call.plan.by_id() for task in call.context.displayed_tasks):
            yield PlanFinding("stream-stale", "a task that is not in the plan was shown and never cleared")

    def check_error_propagation(self) -> Iterator[PlanFinding]:
        """Check that an exception from `Scope.ask` propagates unchanged, with no retry and no recorded decision."""
        for expected_error in (EscalatedError("the budget is spent."), SignalInterrupt(signal.SIGINT)):
            context = FakeContext(self.first_call.context.model, ask_error=expected_error)
            error_name = type(expected_error).__name__
            try:
                self._call_compose(context)
            except (Exception, SignalInterrupt) as error:
                if error is not expected_error:
                    yield PlanFinding("denial-replaced", f"{error_name} from the scope was replaced by {error!r}")
            else:
                yield PlanFinding("denial-swallowed", f"{error_name} from the scope was not propagated")
            if len(context.calls) > 1:
                yield PlanFinding("denial-retried", f"the model was called again after {error_name}")
            if context.decisions:
                yield PlanFinding("denial-recorded", f"a decision was recorded after {error_name}")


def _compare_with_rerun(call: PlannerCall, rerun: PlannerCall) -> Iterator[PlanFinding]:
    report = call.result.report
    rerun_report = rerun.result.report
    if rerun.context.calls:
        yield PlanFinding("replay-recalled", "repeating a request caused another model call")
    if rerun.plan != call.plan or (rerun_report.cost_usd, rerun_report.tokens) != (report.cost_usd, report.tokens):
        yield PlanFinding("replay-differs", "repeating a request gave a different plan or different usage")
