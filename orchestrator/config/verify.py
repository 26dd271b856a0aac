"""The `verify` section of the config file."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, model_validator

from orchestrator.config.schema import ONE_OR_MANY, StrictModel

Rule = Literal[
    "determinism",
    "replay-safety",
    "suspension-safety",
    "capability-compat",
    "placement-compat",
    "resource-compat",
    "classification-reachability",
    "effect-class",
]
VerifyLevel = Literal["off", "warn", "error"]
Dimension = Literal["cost", "tokens", "time"]


def _expand_rule_list(value: object) -> object:
    """Convert a list of rule names to a mapping in which only those rules are on."""
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list):
        return value
    return dict.fromkeys(get_args(Rule), "off") | dict.fromkeys(map(str, names), "on")


class VerifySettings(StrictModel):
    mode: VerifyLevel = Field(
        default="off", description="Verify before any work starts; `verify: warn` is short for this."
    )
    rules: Annotated[dict[Rule, VerifyLevel | Literal["on"]], BeforeValidator(_expand_rule_list)] = Field(
        default={}, description="The rules to apply, or for each: `off`, `on`, `warn` at most, or `error` for all."
    )
    metered_dimensions: Annotated[tuple[Dimension, ...], ONE_OR_MANY] | None = Field(
        default=None, description="What your own agent commands report: `cost`, `tokens`, or only `time`."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"mode": data} if isinstance(data, str) else data
