"""The config files, and the validation of settings from files and flags.

The precedence is flag, project file (`planifest-overrides/orchestrator.yml`), user file
(`$XDG_CONFIG_HOME/orchestrator/config.yml`). The fields of `Settings` are generated from `state/definition.py`.
"""

import os
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from orchestrator.config.agents import AgentSettings, PriceSettings
from orchestrator.config.planning import (
    EFFECT_CLASSES,
    SENSITIVITY_CLASSES,
    CapabilitySettings,
    PlannerSettings,
    SurfaceSettings,
    TaskTypeSettings,
)
from orchestrator.config.schema import (
    Count,
    Dollars,
    FormatVersion,
    Id,
    RegexList,
    Seconds,
    StrictModel,
    Text,
    TextList,
    describe_error,
    validate_document,
)
from orchestrator.config.verify import VerifySettings
from orchestrator.config.yaml_file import YamlDocument, read_yaml
from orchestrator.state.definition import SETTINGS
from orchestrator.state.layout import CONFIG_FILE
from orchestrator.state.setting import ValueType
from orchestrator.system import globs
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.messages import to_conventional_message


def _validate_globs(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        if not globs.is_valid_pattern(pattern):
            raise ValueError(f"has `{pattern}`, which is not a valid `.gitignore` pattern")
    return patterns


def _validate_hosts(entries: tuple[str, ...]) -> tuple[str, ...]:
    from orchestrator.system.process.sandbox import hosts

    for entry in entries:
        try:
            hosts.parse_entry(entry)
        except ValueError as error:
            raise ValueError(f"has `{entry}`, which is not one host, `HOST:PORT` or `all`") from error
    return tuple(entry.strip().lower() for entry in entries)


def _validate_directory(directory: str) -> str:
    directory = posixpath.normpath(directory.strip())
    if directory.partition("/")[0] in ("", "..", ".git"):
        raise ValueError("must be a directory of the repository")
    return directory


def _validate_tester(tester: str) -> str:
    if tester.strip().lower() != "none":
        raise ValueError("must be `none`, because this version does not write independent tests")
    return "none"


def _parse_sandbox_mode(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() == "files":
        return "files"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError as error:
        raise ValueError("must be `files`, `true` or `false`") from error


_ANNOTATION_BY_VALUE_TYPE: dict[ValueType, Any] = {
    ValueType.BOOLEAN: bool,
    ValueType.TEXT: Text,
    ValueType.ID: Id,
    ValueType.DIRECTORY: Annotated[Text, AfterValidator(_validate_directory)],
    ValueType.FILE: Text,
    ValueType.AGENT: Text,
    ValueType.TESTER: Annotated[str, AfterValidator(_validate_tester)],
    ValueType.SANDBOX_MODE: Annotated[bool | Literal["files"], BeforeValidator(_parse_sandbox_mode)],
    ValueType.NUMBER: float,
    ValueType.COUNT: Count,
    ValueType.DOLLARS: Dollars,
    ValueType.DURATION: Seconds,
    ValueType.TEXT_LIST: TextList,
    ValueType.AGENT_LIST: TextList,
    ValueType.GLOB_LIST: Annotated[TextList, AfterValidator(_validate_globs)],
    ValueType.HOST_LIST: Annotated[TextList, AfterValidator(_validate_hosts)],
    ValueType.REGEX_LIST: RegexList,
}


def _generate_setting_fields() -> dict[str, Any]:
    return {
        key: (_ANNOTATION_BY_VALUE_TYPE[setting.value_type] | None, Field(None, description=setting.description))
        for key, setting in SETTINGS.items()
    }


if TYPE_CHECKING:

    class _SettingFields(StrictModel):
        def __getattr__(self, key: str) -> Any: ...

else:
    _SettingFields = create_model("_SettingFields", __base__=StrictModel, **_generate_setting_fields())


class Settings(_SettingFields):
    """The settings from one source, by key. None means not given: the defaults are those of `LoopDefinition`."""

    if TYPE_CHECKING:

        def __init__(self, **values: Any) -> None: ...

    @model_validator(mode="wrap")
    @classmethod
    def _reject_blank_limits(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Make a blank `max_*` value invalid, so that it is not mistaken for an unlimited budget."""
        if isinstance(data, dict):
            blank_limits = {key: "" for key, value in data.items() if value is None and key.startswith("max_")}
            data = data | blank_limits
        return validate(data)

    @field_validator("no_proof")
    @classmethod
    def _reject_conflicting_proof_settings(cls, no_proof: bool | None, info: ValidationInfo) -> bool | None:
        if no_proof and info.data.get("require_proof"):
            raise ValueError("cannot be used with `require_proof`, which requires the proof that it skips")
        return no_proof

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the explicit values by key. Enabling one of `require_proof` and `no_proof` disables the other."""
        values = {key: getattr(self, key) for key in SETTINGS}
        if self.require_proof or self.no_proof:
            values |= {"require_proof": bool(self.require_proof), "no_proof": bool(self.no_proof)}
        return {key: value for key, value in values.items() if value is not None}

    def merge_onto(self, base: "Settings") -> "Settings":
        """Return these settings, with those that are not given taken from `base`."""
        return Settings.model_construct(
            **{**base.get_explicit_values(), **self.get_explicit_values(), "secrets": _merge_secrets(base, self)}
        )


def _merge_secrets(base: Settings, override: Settings) -> tuple[str, ...] | None:
    """Return the union of both `secrets` lists: naming one more variable must never unmask another."""
    return tuple(dict.fromkeys([*(base.secrets or ()), *(override.secrets or ())])) or None


class LoopSettings(Settings):
    """An entry under `loops`."""

    goal: Text | None = Field(default=None, description="What the loop is for.")
    tools: TextList = Field(default=(), description="For `verify`: the capabilities that it uses.")
    effect: Text | None = Field(default=None, description="For `verify`: the most severe effect that it may have.")
    queue: Text | None = Field(default=None, description="The fleet queue that it is for.")


class FleetSettings(StrictModel):
    queues: TextList = Field(default=(), description="The queues that workers serve.")


def _convert_to_lowercase(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _expand_telemetry_shorthand(value: object) -> object:
    return {"enabled": value} if isinstance(value, str) else value


class TelemetrySettings(StrictModel):
    enabled: bool = Field(default=True, description="`telemetry: on` is short for this alone.")
    file: Text | None = Field(default=None, description="For JSON Lines; by default, under the git directory.")
    url: Text | None = Field(default=None, pattern="^https?://", description="Each event is also POSTed here.")


class Config(Settings):
    """A whole config file: the default settings, and the sections that are not settings of a loop."""

    format: FormatVersion = Field(default=1, description="The version of this file's format.")
    loops: dict[Id, LoopSettings] = Field(default={}, description="Settings by loop id, each with a `goal`.")
    agents: dict[Id, AgentSettings] = Field(default={}, description="Named agents and models.")
    checks: dict[Id, Text] = Field(default={}, description="Commands by name, for the tasks of plans.")
    task_types: dict[Id, TaskTypeSettings] = Field(default={}, description="The kinds of task in a model's plan.")
    capabilities: dict[Id, CapabilitySettings] = Field(default={}, description="More tools that tasks may use.")
    sensitivity_classes: TextList = Field(default=SENSITIVITY_CLASSES, description="From the least strict.")
    planner: PlannerSettings = Field(default_factory=PlannerSettings, description="How plans are made.")
    max_criteria: Count = Field(default=3, description="The maximum acceptance criteria in one requirement.")
    service: Text | None = Field(default=None, description="The command that serves on $PORT, for verification.")
    telemetry: Annotated[TelemetrySettings | None, BeforeValidator(_expand_telemetry_shorthand)] = Field(
        default=None, description="Off unless given."
    )
    surfaces: dict[Id, SurfaceSettings] = Field(default={}, description="APIs whose tools the agent gets.")
    prices: dict[str, PriceSettings] = Field(default={}, description="Prices by model id.")
    verify: VerifySettings = Field(default_factory=VerifySettings, description="The preflight checks of a run.")
    forge: Annotated[Literal["github", "gitlab", "gitea"] | None, BeforeValidator(_convert_to_lowercase)] = Field(
        default=None, description="The forge type, if the remote's URL does not identify it."
    )
    loop_code: TextList = Field(default=(), description="For `verify`: globs of your Python planner and loop code.")
    effect_classes: TextList = Field(default=EFFECT_CLASSES, min_length=1, description="From the mildest.")
    fleet: FleetSettings = Field(
        default_factory=FleetSettings, description="Runs in many repositories on many machines."
    )

    def get_loop_settings(self, loop_id: str) -> Settings:
        """Return the entry for `loop_id` under `loops`, merged onto the top-level settings."""
        return self.loops.get(loop_id, LoopSettings()).merge_onto(self)


def get_user_config_path() -> Path:
    """Return the path of the user file. As the XDG specification requires, a relative XDG_CONFIG_HOME is ignored."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    if not config_home.is_absolute():
        config_home = Path(os.path.expanduser("~/.config"))  # noqa: PTH111 - `Path.home` raises if there is no home.
    return config_home / "orchestrator" / "config.yml"


def read_config_document(root: Path) -> YamlDocument:
    """Parse the project file of the repository at `root`. The document's `fallback` is the user file, if any."""
    project_document = read_yaml(root / CONFIG_FILE, CONFIG_FILE) or YamlDocument(CONFIG_FILE)
    user_path = get_user_config_path()
    # `os.access` is False for a home directory that this process cannot enter, where `Path.exists` would raise.
    user_document = read_yaml(user_path, str(user_path)) if os.access(user_path, os.F_OK) else None
    return replace(project_document, fallback=user_document)


def load_config(root: Path) -> Config:
    """Load the project file of the repository at `root`, merged onto the user file."""
    document = read_config_document(root)
    project_config = validate_document(Config, document)
    if document.fallback is None:
        return project_config
    return _merge_configs(validate_document(Config, document.fallback), project_config)


def _merge_configs(user_config: Config, project_config: Config) -> Config:
    """Override `user_config` with each top-level key that `project_config` gives.

    A table of named entries, such as `agents` or `loops`, is merged by name. `secrets` lists add up.
    """
    overrides = {key: getattr(project_config, key) for key in project_config.model_fields_set}
    for key, value in overrides.items():
        if isinstance(value, dict):
            overrides[key] = {**getattr(user_config, key), **value}
    for loop_id in user_config.loops.keys() & project_config.loops.keys():
        project_entry = project_config.loops[loop_id]
        if secrets := _merge_secrets(user_config.loops[loop_id], project_entry):
            overrides["loops"][loop_id] = project_entry.model_copy(update={"secrets": secrets})
    return user_config.model_copy(update=overrides | project_config.merge_onto(user_config).get_explicit_values())


def format_commit_message(root: Path, message: str) -> str:
    """Format `message` for a commit outside any loop. With `run_git_hooks`, a hook may lint every commit message."""
    return to_conventional_message(message) if load_config(root).run_git_hooks else message


def format_flag(key: str) -> str:
    """Return the command-line flag for the setting `key`."""
    return "--" + key.replace("_", "-")


def parse_flag_settings(flags: Mapping[str, Any], format_key: Callable[[str], str] = format_flag) -> Settings:
    """Validate the values in `flags`, by setting key. `format_key` gives a key's name in an error message."""
    explicit_values = {key: value for key, value in flags.items() if value not in (None, ())}
    try:
        return Settings.model_validate(explicit_values)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = format_key(str(error["loc"][0]))
        raise OrchestratorError(f"{name} {describe_error(error)}.", "give another value.") from failure
