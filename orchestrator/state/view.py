"""The view model that templates receive in place of a `LoopState`, a `LoopDefinition` or a record.

Projects override templates, so every attribute name here is public: add names, but never rename or remove one. A view
has one attribute for each stored key of its source, which cannot change either, plus those that this module lists.
Where two releases had different names for one value, the view has both.

| Template variable | Built by | Attributes |
|---|---|---|
| `loop`, `definition` | `build_definition_view` | Every setting, `goal`, `kind`, `phase`, `level`, `is_measured`... |
| `state`, `pipeline` | `StateView` | `status`, `iteration`, `spend`, `last`, `records`, `proof`, `score`... |
| `proof` | `build_proof_view` | `verdict`, `evidence`, `doubts`, `flaky`, `excused`, `has_test_results` |
| `score` | `build_score_view` | `start`, `best`, `noise`, `unit`; renders as "from START to BEST" |
| `spend` | `build_usage_view` | `cost_usd`, `tokens`, `seconds`, `has_unknown_cost`, `total_cost` |
"""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

from orchestrator.state import codec
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import AgentProfile, LoopDefinition, Price
from orchestrator.state.guard_settings import GuardSettings
from orchestrator.state.metric import Score
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord, ObservationSummary, ProofRecord, Record


class View(SimpleNamespace):
    """Plain attributes for a template."""


class ScoreView(View):
    def __str__(self) -> str:
        return str(self.text)


class StateView:
    """The view of `state`. Attributes that grow with the run log or the test suite are computed on first use."""

    def __init__(self, state: LoopState) -> None:
        self._state = state
        self.definition = build_definition_view(state.definition)
        self.path = state.path
        self.status = state.status
        self.stop_rule = state.stop_rule
        self.is_active = state.is_active
        self.is_finished = state.is_finished
        self.awaits_review = state.awaits_review
        self.awaits_merge = state.awaits_merge
        self.goal_is_unmeasured = state.is_goal_unmeasured

        self.iteration = state.iteration
        self.open = state.has_open_call
        self.prepaid = self.held = state.has_prepaid_call
        self.has_calls_left = state.has_remaining_calls
        self.stalls = state.stall_count
        self.failures = state.failure_count
        self.makers_left = state.remaining_agent_indexes
        self.replaced_makers = state.replaced_agent_indexes
        self.last_maker = state.last_agent_index

        self.spend = build_usage_view(state.usage)
        self.costliest = self.dearest = build_usage_view(state.max_call_usage)
        self.spent_budget = state.exhausted_limit
        self.has_unpriced_calls = state.usage.has_unpriced_calls

        self.armed = _build_record_view(state.armed_record)
        self.last = _build_record_view(state.last_record)
        self.merge = _build_record_view(state.last_merge) if state.last_merge else None
        self.observation = self.seen = _build_observation_view(state.observation)
        self.observed_call = _build_call_view(state.observed_call)
        self.call_to_judge = _build_call_view(state.call_to_evaluate)
        self.proof = build_proof_view(state.proof)
        self.score = build_score_view(state.score)
        self.guard_settings = self.terms = _build_guard_settings_view(state.guard_settings)

        self.fingerprints = state.fingerprints
        self.tests = state.encoded_tests
        self.flaky = state.flaky_tests
        self.rewrites = state.rewrites
        self.proposals = state.proposals
        self.lately_rejected = state.recently_rejected_paths
        self.facts = state.annotations
        self.guidance = state.guidance

    @cached_property
    def records(self) -> tuple[View, ...]:
        return tuple(map(_build_record_view, self._state.records))

    @cached_property
    def failing_at_start(self) -> set[str]:
        return self._state.failing_at_start

    @cached_property
    def passed_at_start(self) -> set[str]:
        return self._state.passed_at_start

    @cached_property
    def excused(self) -> set[str]:
        return self._state.excused_tests


def build_definition_view(definition: LoopDefinition) -> View:
    budget = definition.budget
    return _build_view(
        definition,
        kind=str(definition.loop_type),
        extra=codec.serialize(definition.context),
        agents={name: _build_profile_view(profile) for name, profile in definition.agents.items()},
        prices={model: _build_price_view(price) for model, price in definition.prices.items()},
        budget=View(cost_usd=budget.cost_usd, tokens=budget.tokens, seconds=budget.seconds),
        level=definition.toggle_level,
        makers=definition.coding_agents,
        is_measured=definition.has_metric,
        checks_from_the_root=definition.root_check_commands,
        unknown_fields=definition.unknown_fields,
    )


def build_usage_view(usage: ResourceUsage) -> View:
    return _build_view(usage, has_unknown_cost=usage.has_unknown_cost, total_cost=usage.format_total_cost())


def build_proof_view(proof: ProofRecord | None) -> View | None:
    return _build_view(proof, verdict=proof.verdict) if proof else None


def build_score_view(score: Score | None) -> View | None:
    if score is None:
        return None
    return ScoreView(
        start=score.start,
        best=score.best,
        noise=score.noise,
        unit=score.unit,
        has_improved=score.has_improved,
        text=str(score),
    )


def _build_record_view(record: Record) -> View:
    observation = _build_observation_view(record.observation)
    measurement = _build_view(record.measurement) if record.measurement else None
    direct_usage = build_usage_view(record.direct_usage)
    return _build_view(
        record,
        definition=build_definition_view(record.definition) if record.definition else None,
        call=_build_call_view(record.call),
        proof=build_proof_view(record.proof),
        spend=build_usage_view(record.usage),
        passed=record.passed,
        seen=observation,
        observation=observation,
        measured=measurement,
        measurement=measurement,
        own=direct_usage,
        own_spend=direct_usage,
        unreported=record.unreported_usage_keys,
        backup_refs=record.backup_refs,
        user_changes=record.user_changes_commit,
        user_guarded_paths=record.user_guarded_paths,
    )


def _build_call_view(call: CallRecord | None) -> View | None:
    return _build_view(call, finished=call.is_successful) if call else None


def _build_observation_view(observation: ObservationSummary | None) -> View | None:
    return _build_view(observation, passed=observation.passed) if observation else None


def _build_profile_view(profile: AgentProfile) -> View:
    return _build_view(profile, price=_build_price_view(profile.price))


def _build_price_view(price: Price | None) -> View | None:
    return _build_view(price) if price else None


def _build_guard_settings_view(settings: GuardSettings) -> View:
    return View(
        id=settings.id,
        kind=str(settings.loop_type),
        allow_edit=settings.allow_edit,
        protect=settings.protect,
        user_changes=settings.user_changes_commit,
        borrowed=settings.user_changes_commit,
        user_guarded_paths=settings.user_guarded_paths,
        borrowed_guarded=settings.user_guarded_paths,
        base=settings.merge_base,
        conflicts=settings.conflicts,
        updated=settings.updated_at,
    )


def _build_view(source: Any, **attributes: object) -> View:
    """Build a view of the fields of `source` under their stored keys. `attributes` add to them or replace them."""
    stored_fields = codec.get_stored_fields(source.__class__)
    values = {key: getattr(source, field.name) for key, field in stored_fields.items()}
    return View(**(values | attributes))
