"""The definition that a loop is armed with. Once it is committed, the loop follows it and not the config files.

This is the only file that declares settings. To add one, add a field with a `Setting` annotation to `LoopDefinition`:
its config key, flag, help text and stored key are generated from it. Set `since` to the latest state file format. A
released default must not change, because fields at their default value are not stored.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any, Literal

from orchestrator.state.budget import Budget
from orchestrator.state.codec import StringMapping, get_stored_fields
from orchestrator.state.setting import Setting, ValueType
from orchestrator.system.stored_keys import Key

MAX_REVERSALS = 2  # The limit is per feature.


class LoopType(StrEnum):
    """What started a loop. The values are stored."""

    RUN = "run"
    PYTHON = "python"
    PLAN = "plan"
    TASK = "task"
    PIPELINE = "pipeline"
    PHASE = "phase"
    REVIEW = "review"


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens. A cache price of None defaults to the `input` price."""

    input: Annotated[float, Key("input")]
    output: Annotated[float, Key("output")]
    cached_input: Annotated[float | None, Key("cached_input")] = None
    cache_write: Annotated[float | None, Key("cache_write")] = None


@dataclass(frozen=True)
class AgentProfile:
    """A named agent. Its environment may contain API keys, so that is read from the config file and never stored."""

    use: Annotated[str, Key("use")]
    model: Annotated[str | None, Key("model")] = None
    args: Annotated[tuple[str, ...], Key("args")] = ()
    program: Annotated[str | None, Key("program")] = None
    base_url: Annotated[str | None, Key("base_url")] = None
    price: Annotated[Price | None, Key("price")] = None
    unknown_fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class LoopContext(StringMapping):
    """The values that only some loop types have. A field is None or False for the other types."""

    # A `run` loop with a numbered id: the name that it was started under, which is the key of its toggle.
    name: Annotated[str | None, Key("name")] = None

    # A `run` loop: the user's current branch when it started, which is the default target of its pull request.
    start_branch: Annotated[str | None, Key("branch")] = None

    # A follow-up loop: the delivery record that it belongs to, and the keys of the findings that it addresses.
    delivery_record: Annotated[str | None, Key("follows")] = None
    finding_keys: Annotated[tuple[str, ...] | None, Key("answers")] = None

    # A task: the values that match the loop to a task of the plan, and the pipeline that runs the plan, if any.
    task_id: Annotated[str | None, Key("task")] = None
    task_digest: Annotated[str | None, Key("digest")] = None
    task_dependencies: Annotated[tuple[str, ...] | None, Key("after")] = None
    pipeline_id: Annotated[str | None, Key("of")] = None

    # A pipeline.
    has_explicit_cap: Annotated[bool, Key("cap given")] = False
    feature_id: Annotated[str | None, Key("feature")] = None
    brief_digest: Annotated[str | None, Key("brief")] = None

    # A phase or a review.
    reversal_round: Annotated[int | None, Key("round")] = None  # The number of reversals granted before this loop.
    coding_model: Annotated[str | None, Key("maker")] = None  # The model that the coding agent last reported.
    loop_name: Annotated[str | None, Key("loop")] = None
    rejection_count: Annotated[int | None, Key("rejections")] = None  # How often the user rejected the phase.
    rerun_number: Annotated[int | None, Key("again")] = None  # Set when a review is repeated for changed code.

    unknown_fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class LoopDefinition:
    """A loop's goal, check, agents, limits and guards."""

    id: Annotated[str, Setting("id", ValueType.ID, "The loop's id.", metavar="ID")]
    goal: Annotated[str, Key("goal")] = ""

    # These fields are set by the command that arms the loop, and are not settings.
    loop_type: Annotated[LoopType, Key("kind")] = LoopType.RUN
    parent: Annotated[str | None, Key("parent")] = None  # The plan run or pipeline whose budget this loop uses.
    phase: Annotated[str, Key("phase")] = "P4"
    # The number of reversals that the coding agent can still request; None if it can request none.
    reversals: Annotated[int | None, Key("reversals")] = None
    agents: Annotated[Mapping[str, AgentProfile], Key("agents")] = field(default_factory=dict)  # Only those in use.
    prices: Annotated[Mapping[str, Price], Key("prices")] = field(default_factory=dict)  # By model.
    # Each surface's specification path and base URL, by name.
    surfaces: Annotated[Mapping[str, tuple[str, ...]], Key("surfaces")] = field(default_factory=dict)
    tools: Annotated[tuple[str, ...], Key("tools")] = ()  # If not empty, only these tools are served to the agent.
    context: Annotated[LoopContext, Key("extra")] = LoopContext()

    # The check and the metric.
    check: Annotated[
        tuple[str, ...], Setting("check", ValueType.TEXT_LIST, "Commands that must all exit 0.", metavar="CMD")
    ] = ()
    dir: Annotated[
        str,
        Setting(
            "dir", ValueType.DIRECTORY, "The directory in which the agent and the check run.", metavar="PATH", since=2
        ),
    ] = "."
    metric: Annotated[
        str | None,
        Setting("metric", ValueType.TEXT, "A command that prints a number to minimize.", metavar="CMD", since=2),
    ] = None
    metric_name: Annotated[
        str | None,
        Setting(
            "metric_name",
            ValueType.TEXT,
            "The metric's label, if several numbers are printed.",
            metavar="LABEL",
            since=2,
        ),
    ] = None
    maximize: Annotated[bool, Setting("maximize", ValueType.BOOLEAN, "Maximize the metric instead.", since=2)] = False
    target: Annotated[
        float | None,
        Setting("target", ValueType.NUMBER, "The metric's value at which the loop is done.", metavar="N", since=2),
    ] = None

    # The agents.
    agent: Annotated[
        str | None,
        Setting("agent", ValueType.AGENT, "An agent's name, `acp:COMMAND`, or a shell command.", metavar="NAME|CMD"),
    ] = None
    fallback: Annotated[
        tuple[str, ...],
        Setting(
            "fallback",
            ValueType.AGENT_LIST,
            "The next agent, used after a quota error or when one makes no progress.",
            metavar="NAME|CMD",
            since=2,
        ),
    ] = ()
    model: Annotated[
        str | None, Setting("model", ValueType.TEXT, "The model that the agent uses.", metavar="MODEL")
    ] = None
    reviewer: Annotated[
        str | None,
        Setting("reviewer", ValueType.AGENT, "The reviewing agent or direct model; as `agent`.", metavar="NAME|CMD"),
    ] = None
    agent_arg: Annotated[
        tuple[str, ...],
        Setting("agent_arg", ValueType.TEXT_LIST, "An extra argument for the agent's command line.", metavar="ARG"),
    ] = ()

    # The limits.
    cap: Annotated[
        int, Setting("cap", ValueType.COUNT, "The maximum agent calls; 5 for `run`, 3 for other loops.", metavar="N")
    ] = 3
    no_progress: Annotated[
        int, Setting("no_progress", ValueType.COUNT, "Consecutive iterations with no new result; 2.", metavar="N")
    ] = 2
    max_cost: Annotated[
        float | None, Setting("max_cost", ValueType.DOLLARS, "The budget in US dollars.", metavar="USD")
    ] = None
    max_tokens: Annotated[int | None, Setting("max_tokens", ValueType.COUNT, "The budget in tokens.", metavar="N")] = (
        None
    )
    max_time: Annotated[
        float | None, Setting("max_time", ValueType.DURATION, "The budget in working time.", metavar="DURATION")
    ] = None
    timeout: Annotated[
        float,
        Setting("timeout", ValueType.DURATION, "The timeout of one agent call or check; 30m.", metavar="DURATION"),
    ] = 1800.0
    quota_wait: Annotated[
        float,
        Setting("quota_wait", ValueType.DURATION, "How long one iteration waits for a quota; 6h.", metavar="DURATION"),
    ] = 21600.0
    quota_patterns: Annotated[
        tuple[str, ...],
        Setting("quota_patterns", ValueType.REGEX_LIST, "Extra regular expressions for a quota error.", has_flag=False),
    ] = ()

    # The guards and the proof.
    junit: Annotated[
        str | None, Setting("junit", ValueType.FILE, "The JUnit file, or glob, that the check writes.", metavar="PATH")
    ] = None
    hidden_check: Annotated[  # The definition has only a digest: the command text stays outside the repository.
        str | None, Setting("hidden_check", ValueType.TEXT, "A final check that the agent never sees.", metavar="CMD")
    ] = None
    allow_edit: Annotated[
        tuple[str, ...],
        Setting("allow_edit", ValueType.GLOB_LIST, "Globs of guarded files that may be weakened.", metavar="GLOB"),
    ] = ()
    protect: Annotated[
        tuple[str, ...],
        Setting("protect", ValueType.GLOB_LIST, "Globs of files that may not change at all.", metavar="GLOB"),
    ] = ()
    allow_commit: Annotated[
        tuple[str, ...],
        Setting(
            "allow_commit",
            ValueType.GLOB_LIST,
            "Globs to commit even if they look like secrets or dependencies, or are very large.",
            metavar="GLOB",
            since=2,
        ),
    ] = ()
    allow_failing: Annotated[
        bool, Setting("allow_failing", ValueType.BOOLEAN, "Excuse the tests that fail at the start.", since=2)
    ] = False
    require_proof: Annotated[
        bool, Setting("require_proof", ValueType.BOOLEAN, "Make each doubt a finding for the agent.", since=2)
    ] = False
    no_proof: Annotated[
        bool, Setting("no_proof", ValueType.BOOLEAN, "Skip the proof's runs; the result is unproven.", since=2)
    ] = False
    second_opinion: Annotated[
        bool, Setting("second_opinion", ValueType.BOOLEAN, "Have the reviewer read the final diff.", since=2)
    ] = False

    # The sandbox.
    sandbox: Annotated[
        bool,
        Setting(
            "sandbox",
            ValueType.SANDBOX_MODE,
            "Restrict files and the network, or nothing. The default for an agent program is `files`.",
            has_negation=True,
            since=2,
        ),
    ] = False
    # The mode `files` is stored as `sandbox` with this field, so a release without that mode still uses a sandbox.
    has_open_network: Annotated[bool, Key("sandbox_open_network", since=2)] = False
    # `sandbox` is false for a shell command and its checks, but a reviewer or planner that is a program gets `files`.
    sandboxes_programs_only: Annotated[bool, Key("sandbox_programs_only", since=2)] = False
    sandbox_write: Annotated[
        tuple[str, ...],
        Setting("sandbox_write", ValueType.TEXT_LIST, "Extra writable paths in the sandbox.", metavar="PATH", since=2),
    ] = ()
    sandbox_hide: Annotated[
        tuple[str, ...],
        Setting(
            "sandbox_hide",
            ValueType.TEXT_LIST,
            "Extra paths to hide, except from the hidden check.",
            metavar="PATH",
            since=2,
        ),
    ] = ()
    sandbox_network: Annotated[
        tuple[str, ...],
        Setting(
            "sandbox_network",
            ValueType.HOST_LIST,
            "Extra hosts that the sandbox may reach, or `all`.",
            metavar="HOST",
            since=2,
        ),
    ] = ()

    # The mode of execution.
    report_only: Annotated[
        bool, Setting("report_only", ValueType.BOOLEAN, "Observe once and record; call no agent.")
    ] = False
    notify: Annotated[  # The definition has only a digest, as for `hidden_check`.
        str | None, Setting("notify", ValueType.TEXT, "A command that gets the final event on stdin.", metavar="CMD")
    ] = None
    worktree: Annotated[
        bool,
        Setting(
            "worktree",
            ValueType.BOOLEAN,
            "Work in an isolated checkout, on a branch. The default with --finish, --pr or --watch.",
            has_negation=True,
        ),
    ] = False
    base: Annotated[
        str | None,
        Setting(
            "base",
            ValueType.TEXT,
            "The branch that an isolated checkout starts from, and that the result targets.",
            metavar="BRANCH",
            since=2,
        ),
    ] = None
    setup: Annotated[
        str | None,
        Setting(
            "setup",
            ValueType.TEXT,
            "A command to run in each new work tree, and in a proof's checkout if needed.",
            metavar="CMD",
        ),
    ] = None
    carry: Annotated[
        tuple[str, ...],
        Setting(
            "carry", ValueType.GLOB_LIST, "Globs of ignored files to copy into each work tree.", metavar="GLOB", since=2
        ),
    ] = ()
    run_git_hooks: Annotated[
        bool,
        Setting("run_git_hooks", ValueType.BOOLEAN, "Run your git hooks for the loop's commits.", has_flag=False),
    ] = False
    secrets: Annotated[
        tuple[str, ...],
        Setting("secrets", ValueType.TEXT_LIST, "Extra environment variables to mask.", has_flag=False),
    ] = ()

    unknown_fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def budget(self) -> Budget:
        return Budget(self.max_cost, self.max_tokens, self.max_time)

    @property
    def coding_agents(self) -> tuple[str, ...]:
        """The coding agents, in failover order."""
        return (self.agent or "", *self.fallback)

    @property
    def sandbox_mode(self) -> bool | Literal["files"]:
        """The value of the `sandbox` setting."""
        return "files" if self.has_open_network else self.sandbox

    @property
    def has_metric(self) -> bool:
        """Whether the loop optimizes `metric`. The loops of a plan or a pipeline ignore the config file's metric."""
        return self.metric is not None and self.loop_type == LoopType.RUN and not self.report_only

    @property
    def root_check_commands(self) -> tuple[str, ...]:
        """The check commands, rewritten to run from the repository root."""
        return tuple(map(self.prefix_with_directory, self.check))

    @property
    def toggle_level(self) -> str:
        return "report-only" if self.report_only else "on"

    def prefix_with_directory(self, command: str) -> str:
        """Prefix `command` with a `cd` to `dir`, so that it can be run from the repository root."""
        return command if self.dir == "." else f"cd {shlex.quote('./' + self.dir)} || exit 1\n{command}"

    def derive_child_definition(self) -> "LoopDefinition":
        """Derive the base definition of a plan's or pipeline's child loop. The parent keeps the budget and `notify`."""
        without_budget = replace(self, max_cost=None, max_tokens=None, max_time=None)
        # With `allow_failing`, a test that an earlier task broke would be excused by every later task.
        return replace(without_budget, parent=self.id, notify=None, allow_failing=False)


# These settings affect one invocation only, so they have no field and are not stored.
_TRANSIENT_SETTINGS = (
    Setting("dry_run", ValueType.BOOLEAN, "Print the definition and first prompt only."),
    Setting("tester", ValueType.TESTER, "The agent that writes independent tests; only `none` so far.", has_flag=False),
)

_SETTING_FIELDS = [
    (stored_field.name, stored_field.key)
    for stored_field in get_stored_fields(LoopDefinition).values()
    if isinstance(stored_field.key, Setting)
]
# Every setting by key, and the name of the field that holds each stored setting.
SETTINGS = {setting.name: setting for setting in (*(key for _, key in _SETTING_FIELDS), *_TRANSIENT_SETTINGS)}
FIELD_NAME_BY_SETTING = {setting.name: field_name for field_name, setting in _SETTING_FIELDS}
