"""The planning sections of the config file: task types, capabilities, surfaces and the planner's options."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from orchestrator.config.schema import Count, Id, Seconds, StrictModel, Text, TextList, UntypedMapping
from orchestrator.config.yaml_file import infer_scalar_types

SENSITIVITY_CLASSES = ("public", "internal", "confidential", "secret")
EFFECT_CLASSES = ("read", "write", "network", "destructive")
Fraction = Annotated[float, Field(ge=0, le=1)]


class TaskTypeSettings(StrictModel):
    description: str = Field(default="", description="The purpose of this kind of task.")
    properties: TextList = Field(default=(), description="The keys that it may have in `metadata.custom`.")


class CapabilitySettings(StrictModel):
    description: str = Field(default="", description="What the tool does.")
    input_schema: UntypedMapping = Field(default={}, description="The JSON Schema of its arguments.")
    output_schema: UntypedMapping | None = Field(default=None, description="The JSON Schema of its output.")
    sample: Annotated[Any, BeforeValidator(infer_scalar_types)] = Field(default=None, description="One real output.")
    sensitivity: Text | None = Field(default=None, description="The class of its data.")
    effect: Text = Field(default="read", description="The class of its effect.")


class SurfaceSettings(StrictModel):
    spec: Text = Field(description="The API's specification, from the repository's root.")
    base_url: Text = Field(pattern="^https?://", description="Where the API is.")
    sensitivity: Text | None = Field(default=None, description="The class of its data.")


class VariantSettings(StrictModel):
    guidance: Annotated[str, Field(max_length=400)] = Field(
        default="", description="A one-line description for the planner."
    )
    weight: Annotated[float, Field(gt=0)] = Field(default=1, description="Its share, under the `bucket` policy.")


VariantPolicy = Literal["bucket", "epsilon-greedy", "ucb"]


class RolloutSettings(StrictModel):
    mode: Literal["shadow", "canary"] = Field(description="A shadow is recorded and never serves.")
    candidate: Id = Field(description="The variant that is being rolled out.")
    share: Fraction = Field(default=0.1, description="The share of units that a canary serves.")


class PlannerSettings(StrictModel):
    use: Text | None = Field(default=None, description="`classical`, `model`, or a plug-in's name.")
    agent: Text | None = Field(default=None, description="The model planner's agent or direct model; as `agent`.")
    temperature: Annotated[float, Field(ge=0, le=2)] | None = Field(
        default=None, description="The sampling temperature."
    )
    max_tokens: Count | None = Field(default=None, description="The maximum tokens in one reply.")
    attempts: Count = Field(default=2, description="The maximum requests for a valid draft.")
    timeout: Seconds | None = Field(default=None, description="The timeout for one plan.")
    system_prompt: Text | None = Field(default=None, description="Replaces the built-in guidance, not the rules.")
    context_class: Text | None = Field(default=None, description="The sensitivity class of unclassified data.")
    key_env: Text = Field(default="ORCHESTRATOR_DECISION_KEY", description="The variable with the decision key.")
    variants: dict[Id, VariantSettings] = Field(default={}, description="Planning guidance to choose among.")
    unit_key_env: Text = Field(default="ORCHESTRATOR_UNIT_KEY", description="The variable with the units' secret.")
    policy: VariantPolicy = Field(default="bucket", description="How a variant is chosen.")
    epsilon: Fraction = Field(default=0.1, description="How often `epsilon-greedy` explores.")
    rollout: RolloutSettings | None = Field(default=None, description="The gradual rollout of one variant.")

    @model_validator(mode="after")
    def _validate_rollout(self) -> "PlannerSettings":
        if self.rollout and (self.rollout.candidate not in self.variants or len(self.variants) < 2):
            raise ValueError("has a rollout whose candidate must be one of at least two variants")
        return self
