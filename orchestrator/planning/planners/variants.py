"""Selection of a planning guidance variant. Every policy is a pure function, so a choice is reproducible."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.config.planning import PlannerSettings
from orchestrator.planning.planners.decisions import DecisionKey
from orchestrator.planning.planners.scores import Score
from orchestrator.system.errors import OrchestratorError


@dataclass(frozen=True)
class VariantChoice:
    """The result of a policy. Field names are stored keys of the `variant` decision."""

    variant: str
    propensity: float  # The probability with which the policy chooses `variant`.
    policy: str
    alternatives: tuple[str, ...]
    shadow: str | None = None  # The candidate of a shadow rollout, which is recorded but never chosen.


def hash_unit(unit: str, settings: PlannerSettings) -> str:
    """Return the pseudonym that replaces `unit` in sampling and in the decision record.

    If the variable `settings.unit_key_env` is set, the pseudonym cannot be predicted or traced without that key.
    """
    if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,128}", unit):
        hint = "give an opaque id of up to 128 letters, digits and `_.:-`, never an address or a name."
        raise OrchestratorError("the unit (`--unit`) is not a valid id.", hint)
    return DecisionKey.from_environment(settings.unit_key_env).compute_digest(["unit", unit])


def choose_variant(settings: PlannerSettings, unit: str, scores: Mapping[str, Score]) -> VariantChoice:
    """Choose the variant for `unit` by the policy and rollout in `settings`, using `scores` as the rewards."""
    all_variants = tuple(sorted(settings.variants))
    rollout = settings.rollout
    live_variants = [name for name in all_variants if rollout is None or name != rollout.candidate]
    canary_share = rollout.share if rollout and rollout.mode == "canary" else 0.0
    probabilities = {
        name: probability * (1 - canary_share)
        for name, probability in _compute_probabilities(settings, live_variants, scores).items()
    }
    if rollout and canary_share:
        # The candidate comes first, so that a unit that is assigned to it stays assigned when the share grows.
        probabilities = {rollout.candidate: canary_share, **probabilities}
    variant = _sample_variant(probabilities, unit)
    policy = f"{settings.policy}+{rollout.mode}" if rollout else settings.policy
    shadow = rollout.candidate if rollout and rollout.mode == "shadow" else None
    return VariantChoice(variant, probabilities[variant], policy, all_variants, shadow)


def _sample_variant(probabilities: Mapping[str, float], unit: str) -> str:
    """Draw a variant from `probabilities`, with a hash of `unit` as the source of randomness."""
    digest = hashlib.sha256(unit.encode(errors="replace")).digest()
    point = int.from_bytes(digest[:8]) / 2**64
    candidates = [name for name, probability in probabilities.items() if probability]
    for name in candidates:
        point -= probabilities[name]
        if point < 0:
            return name
    return candidates[-1]


def _compute_probabilities(
    settings: PlannerSettings, variants: list[str], scores: Mapping[str, Score]
) -> dict[str, float]:
    if settings.policy == "bucket":
        total_weight = sum(settings.variants[name].weight for name in variants)
        return {name: settings.variants[name].weight / total_weight for name in variants}
    variant_scores = {name: scores.get(name, Score()) for name in variants}
    rewards = _compute_rewards(variant_scores)
    if settings.policy == "epsilon-greedy":
        best_variant = max(variants, key=rewards.__getitem__)
        probabilities = dict.fromkeys(variants, settings.epsilon / len(variants))
        probabilities[best_variant] += 1 - settings.epsilon
        return probabilities
    total_runs = sum(score.runs for score in variant_scores.values())

    def compute_upper_bound(name: str) -> float:
        run_count = variant_scores[name].runs
        if not run_count:
            return math.inf
        return rewards[name] + math.sqrt(2 * math.log(total_runs) / run_count)

    return {max(variants, key=compute_upper_bound): 1.0}


def _compute_rewards(scores: Mapping[str, Score]) -> dict[str, float]:
    """Return a reward from 0 to 1 for each variant: its tasks per dollar, relative to the best variant.

    If any cost is unknown or zero, the reward is instead the fraction of tasks that finished.
    """
    if all(score.cost_usd or not score.runs for score in scores.values()):
        best_rate = max(score.tasks_per_dollar or 0 for score in scores.values()) or 1
        return {name: (score.tasks_per_dollar or 0) / best_rate for name, score in scores.items()}
    return {name: score.finished / (score.tasks or 1) for name, score in scores.items()}
