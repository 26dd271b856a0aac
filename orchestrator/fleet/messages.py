"""The payloads of the fleet's workflows, activities and signals.

Temporal stores each payload in a workflow history, so none may contain a secret. Each field declares its stored key as
an alias. A field may be renamed, but its key must never change, and a new field needs a default.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter

Message = TypeVar("Message")

JOB_FORMAT = 2  # From format 2, a repository's workflow may continue as new.


@dataclass(frozen=True)
class LoopStatus:
    """The progress of one repository's loop. Lists hold only their first entries; the loop's branch has them all."""

    status: Annotated[str, Field(alias="status")] = "active"
    iteration: Annotated[int, Field(alias="iteration")] = 0
    cap: Annotated[int | None, Field(alias="cap")] = None
    cost_usd: Annotated[float | None, Field(alias="cost_usd")] = None
    max_call_cost_usd: Annotated[float | None, Field(alias="dearest_usd")] = None
    stop_rule: Annotated[str | None, Field(alias="stop_rule")] = None
    finding: Annotated[str, Field(alias="finding")] = ""
    closed: Annotated[bool, Field(alias="closed")] = False
    is_waiting_for_quota: Annotated[bool, Field(alias="held")] = False
    proof: Annotated[str | None, Field(alias="proof")] = None
    doubts: Annotated[list[str], Field(alias="doubts")] = field(default_factory=list)
    evidence: Annotated[list[str], Field(alias="evidence")] = field(default_factory=list)
    proposals: Annotated[list[str], Field(alias="proposals")] = field(default_factory=list)
    # The delay that the agent's provider requested.
    retry_after_seconds: Annotated[float | None, Field(alias="quota_seconds")] = None
    # The URL. It is None until delivery, and empty if there was nothing to deliver.
    pull_request: Annotated[str | None, Field(alias="pull_request")] = None
    # The Unix time at which this iteration first hit a quota.
    quota_start_time: Annotated[float | None, Field(alias="held_since")] = None
    has_unknown_cost: Annotated[bool, Field(alias="has_unknown_cost")] = False


@dataclass(frozen=True)
class Amendment:
    """A user's `fleet extend`, or with `close` a `fleet close`, or with `review` a `fleet review`."""

    reason: Annotated[str, Field(alias="reason")]
    settings: Annotated[dict[str, Any], Field(alias="settings")] = field(default_factory=dict)
    close: Annotated[bool, Field(alias="close")] = False
    review: Annotated[str, Field(alias="review")] = ""  # "accept" or "reject".
    total_cost: Annotated[float | None, Field(alias="total_cost")] = None  # The new `--max-total-cost`.


@dataclass(frozen=True)
class Job:
    """The request to run one loop in one repository."""

    repo_url: Annotated[str, Field(alias="repo")]
    loop_id: Annotated[str, Field(alias="loop")]
    goal: Annotated[str, Field(alias="goal")] = ""
    # The flags of `run`, with secrets masked.
    settings: Annotated[dict[str, Any], Field(alias="settings")] = field(default_factory=dict)
    budget_v1_id: Annotated[str | None, Field(alias="purse")] = None  # The id of a `BudgetWorkflowV1`.
    format: Annotated[int, Field(alias="format")] = 1
    # The fleet's `--max-total-cost`, if `settings` uses it as the default of `max_cost`.
    total_cost: Annotated[float | None, Field(alias="total_cost")] = None
    budget_id: Annotated[str | None, Field(alias="budget")] = None  # The id of a `BudgetWorkflow`.
    pr: Annotated[bool, Field(alias="pr")] = False
    forge: Annotated[str | None, Field(alias="forge")] = None
    last_status: Annotated[LoopStatus | None, Field(alias="standing")] = None

    @property
    def inherits_max_cost(self) -> bool:
        """Whether `max_cost` comes from the fleet's total budget."""
        return self.total_cost is not None and self.settings.get("max_cost") == self.total_cost

    def apply_amendment(self, amendment: Amendment) -> "Job":
        """Return this job with the settings of `amendment`. An inherited `max_cost` follows the new total."""
        job = replace(self, settings=self.settings | amendment.settings)
        if amendment.total_cost and job.inherits_max_cost:
            settings = job.settings | {"max_cost": amendment.total_cost}
            return replace(job, settings=settings, total_cost=amendment.total_cost)
        return job


@dataclass(frozen=True)
class UsageReport:
    """The cost that a repository's workflow has incurred since its last report to a `BudgetWorkflow`."""

    workflow_id: Annotated[str, Field(alias="workflow")]
    cost_usd: Annotated[float, Field(alias="cost_usd")]
    max_call_cost_usd: Annotated[float | None, Field(alias="costliest")] = None
    is_unmetered: Annotated[bool, Field(alias="unmetered")] = False


@dataclass
class BudgetState:
    """The state of a `BudgetWorkflow`."""

    limit_usd: Annotated[float, Field(alias="budget")]
    spent_usd: Annotated[float, Field(alias="spent")] = 0.0
    max_call_cost_usd: Annotated[float | None, Field(alias="costliest")] = None
    is_unmetered: Annotated[bool, Field(alias="unmetered")] = False
    in_flight_ids: Annotated[list[str], Field(alias="in_flight")] = field(default_factory=list)


@dataclass(frozen=True)
class UsageReportV1:
    """The status that a repository's workflow reports to a `BudgetWorkflowV1`."""

    workflow_id: Annotated[str, Field(alias="workflow")]
    status: Annotated[LoopStatus, Field(alias="standing")]
    requests_call: Annotated[bool, Field(alias="wants_a_call")]


@dataclass
class BudgetStateV1:
    """The state of a `BudgetWorkflowV1`."""

    limit_usd: Annotated[float, Field(alias="budget")]
    spent_usd_by_id: Annotated[dict[str, float], Field(alias="spent")] = field(default_factory=dict)
    max_call_cost_usd: Annotated[float | None, Field(alias="dearest")] = None
    is_unmetered: Annotated[bool, Field(alias="unmetered")] = False
    waiting_ids: Annotated[list[str], Field(alias="waiting")] = field(default_factory=list)
    in_flight_ids: Annotated[list[str], Field(alias="in_flight")] = field(default_factory=list)


def serialize_message(message: object) -> Any:
    """Return `message` as a JSON object with its stored keys."""
    message_type: type = type(message)
    return _get_adapter(message_type).dump_python(message, mode="json", by_alias=True)


def deserialize_message(message_type: type[Message], data: object) -> Message:
    """Build a `message_type` from the JSON object `data`, and ignore unknown keys."""
    cache_key: type = message_type
    message: Message = _get_adapter(cache_key).validate_python(data)
    return message


@cache
def _get_adapter(message_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(message_type)
