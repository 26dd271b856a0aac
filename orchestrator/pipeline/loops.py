"""The definitions and strategies of the pipeline's built-in loops."""

from dataclasses import replace

from orchestrator.config.settings import Config
from orchestrator.pipeline.phases import PHASES
from orchestrator.pipeline.reviews import (
    CODE_RUBRIC,
    COMPLETENESS_RUBRIC,
    DESIGN_RUBRIC,
    CompletenessReview,
    CrossModelReview,
    DesignReview,
)
from orchestrator.pipeline.verification import VerificationStrategy
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.launcher import StrategyFactory
from orchestrator.state.definition import LoopDefinition, LoopType

VALIDATE_CAP = 5
OWNING_PHASE = {
    "p0_completeness": "P0",
    "design_critic": "P2",
    "validate": "P4",
    "verify_by_execution": "P4",
    "cross_model_review": "P6",
    "reversal_protocol": "P3",
}


def get_strategy_factory(name: str, phase: str, config: Config) -> StrategyFactory:
    """Return the strategy factory for the built-in loop `name` in `phase`."""
    # ADRs are written in P2, so the P1 rubric omits the items about them.
    omitted_items = ("alternatives", "consequences") if phase == "P1" else ()
    design_rubric = {key: text for key, text in DESIGN_RUBRIC.items() if key not in omitted_items}
    factories: dict[str, StrategyFactory] = {
        "p0_completeness": lambda session: CompletenessReview(session, COMPLETENESS_RUBRIC, "completeness-verdict"),
        "design_critic": lambda session: DesignReview(session, design_rubric, "critic-verdict", config.max_criteria),
        "validate": CheckStrategy,
        "verify_by_execution": lambda session: VerificationStrategy(session, config.service),
        "cross_model_review": lambda session: CrossModelReview(session, CODE_RUBRIC, "review-verdict"),
    }
    return factories[name]


def derive_phase_definition(
    base: LoopDefinition, name: str, phase: str, *, report_only: bool = False
) -> LoopDefinition:
    """Derive the definition of the loop `name` in `phase` from `base`.

    The phase's output documents are editable, and only a loop that can change code runs the checks.
    """
    is_review = name in OWNING_PHASE and name != "validate"
    runs_checks = PHASES[phase].changes_code and name != "reversal_protocol" and not report_only
    definition = replace(
        base,
        goal="",
        loop_type=LoopType.REVIEW if is_review else LoopType.PHASE,
        phase=phase,
        report_only=report_only,
        allow_edit=(*base.allow_edit, *PHASES[phase].output_patterns),
        context=replace(base.context, loop_name=name),
    )
    if runs_checks:
        return definition
    return replace(definition, check=(), hidden_check=None, reversals=None)
