"""Building a `LoopDefinition` from settings, validating it, and comparing it with other settings."""

import os
import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from orchestrator.agents.registry import detect_agent, find_unpriced_model, is_direct, resolve_profile
from orchestrator.config.detect import detect_check
from orchestrator.config.settings import Config, Settings, format_flag
from orchestrator.runtime.sandbox_defaults import apply_default_sandbox, has_agent_program
from orchestrator.state.definition import FIELD_NAME_BY_SETTING, SETTINGS, LoopDefinition
from orchestrator.state.setting import ValueType
from orchestrator.store import private_commands
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo, find_worktree_root
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import map_strings

DEFAULT_RUN_CAP = 5
# The limit is in characters. Some agents take their prompt as one argument, which Linux limits to 128 kB.
MAX_GOAL_LENGTH = 100_000
# The caller derives a loop's id from the `id` setting, which may need a numeric suffix.
_OVERRIDABLE_FIELDS = {key: field_name for key, field_name in FIELD_NAME_BY_SETTING.items() if key != "id"}


def build_definition(base: LoopDefinition, settings: Settings, config: Config, **overrides: Any) -> LoopDefinition:
    """Build a definition in which `base` gives the defaults, `settings` override them, and `overrides` come last."""
    definition = resolve_agents(replace(_apply_settings(base, settings), **overrides), config)
    return apply_default_sandbox(definition, config) if settings.sandbox is None else definition


def amend_definition(armed: LoopDefinition, settings: Settings, config: Config) -> LoopDefinition:
    """Apply `settings` to the `armed` definition. It keeps its sandbox, unless it gets its first agent program."""
    definition = resolve_agents(_apply_settings(armed, settings), config)
    is_unset = settings.sandbox is None and config.get_loop_settings(armed.context.name or armed.id).sandbox is None
    had_program = has_agent_program(armed, [*armed.coding_agents, armed.reviewer])
    has_program = has_agent_program(definition, [*definition.coding_agents, definition.reviewer])
    if is_unset and not armed.sandbox and (armed.sandboxes_programs_only or (has_program and not had_program)):
        return apply_default_sandbox(definition, config)
    return definition


def build_run_definition(
    repo: Repo, base: LoopDefinition, settings: Settings, config: Config, report_only: bool
) -> LoopDefinition:
    """Build and validate the definition of a `run` loop, local or in a fleet.

    The loop is report-only if `report_only`, which comes from its toggle, or `settings` say so.
    """
    definition = build_definition(base, settings, config, report_only=report_only or bool(settings.report_only))
    if not definition.metric and (definition.maximize or definition.target is not None):
        raise OrchestratorError("--maximize and --target have no effect without a metric.", "add `--metric CMD`.")
    if not definition.metric and definition.metric_name:
        raise OrchestratorError("--metric-name has no effect without a metric.", "add `--metric CMD`.")
    return require_runnable(repo, definition, optional=["agent"] if definition.report_only else [])


def resolve_agents(definition: LoopDefinition, config: Config) -> LoopDefinition:
    """Copy the agent profiles, prices and surfaces of `config` into `definition`, so that `config` can change later."""
    mask = SecretMasker(os.environ, definition.secrets).mask_text
    names = [name for name in (*definition.coding_agents, definition.reviewer) if name and name in config.agents]
    return replace(
        definition,
        agents={**definition.agents, **{name: config.agents[name].to_profile(mask) for name in names}},
        prices={model: price.to_price() for model, price in config.prices.items()},
        surfaces={name: (surface.spec, mask(surface.base_url)) for name, surface in config.surfaces.items()},
    )


def require_runnable(repo: Repo, definition: LoopDefinition, optional: Collection[str] = ()) -> LoopDefinition:
    """Return `definition` if it has a check and a coding agent. `optional` lists which of those two keys may be absent.

    A detected value is only suggested in the error, because money is never spent on a guess.
    """
    for name in definition.coding_agents:
        if is_direct(resolve_profile(name, definition.agents)):
            raise OrchestratorError(
                f'"{name}" is a direct model call, which cannot edit files.',
                "use it as a reviewer or a planner, and give `--agent` an agent program.",
            )
    suggestions = {}
    if not definition.check and "check" not in optional:
        suggestions["check"] = detect_check(repo.root, definition.dir)
    if not definition.agent and "agent" not in optional:
        suggestions["agent"] = detect_agent()
    if not suggestions:
        return definition
    descriptions = [f"the {key} `{value}`" if value else f"no {key}" for key, value in suggestions.items()]
    flags = " ".join(f'--{key} "{value or "COMMAND"}"' for key, value in suggestions.items())
    raise OrchestratorError(
        f"no {' and no '.join(suggestions)} was given. Detected: {', '.join(descriptions)}.",
        f"add `{flags}`, or save them with `orchestrator init`.",
    )


def require_armable(repo: Repo, definition: LoopDefinition) -> None:
    """Raise an error if the goal of `definition` is too long, or its `dir` is not a directory of `repo`."""
    if len(definition.goal) > MAX_GOAL_LENGTH:
        raise build_goal_length_error()
    directory = repo.root / definition.dir
    if not directory.is_dir() or find_worktree_root(directory.resolve()) != repo.root.resolve():
        raise OrchestratorError(
            f"--dir {definition.dir} is not a directory of this repository.",
            "give a path from the repository's root. With `--worktree`, it must contain a committed file.",
        )


def build_goal_length_error() -> OrchestratorError:
    return OrchestratorError(
        f"the goal is longer than the limit of {MAX_GOAL_LENGTH:,} characters.",
        "commit it as a file, and give a short goal that names that file.",
    )


def require_prices(definition: LoopDefinition) -> None:
    """Raise an error if `max_cost` is set and a model has no price: the loop would stop after its first paid call."""
    if not definition.max_cost:
        return
    for name in dict.fromkeys(filter(None, (*definition.coding_agents, definition.reviewer))):
        model = definition.model if name == definition.agent else None
        if model_id := find_unpriced_model(resolve_profile(name, definition.agents), model, definition.prices):
            raise OrchestratorError(
                f'`--max-cost` is set, "{name}" reports only tokens, and there is no price for the model "{model_id}".',
                "give it one under `prices:` in the config file, or use `--max-tokens`.",
            )


def find_differing_keys(definition: LoopDefinition, settings: Settings) -> list[str]:
    """Return the keys for which `settings` gives a different value than `definition` has, with secrets unmasked."""
    requested_definition = _apply_settings(definition, settings)
    unmask = SecretMasker(os.environ, requested_definition.secrets).unmask_text

    def get_unmasked_value(source: LoopDefinition, key: str) -> object:
        if key == "sandbox":
            return source.sandbox_mode
        return map_strings(unmask, getattr(source, _OVERRIDABLE_FIELDS[key]))

    keys = [key for key in settings.get_explicit_values() if key in _OVERRIDABLE_FIELDS]
    return [key for key in keys if get_unmasked_value(requested_definition, key) != get_unmasked_value(definition, key)]


def format_flags(settings: Settings, keys: list[str]) -> str:
    """Format the values of `keys` in `settings` as shell-quoted command-line flags."""
    arguments = []
    for key in keys:
        value = getattr(settings, key)
        items = value if isinstance(value, tuple) else (value,)
        for item in items:
            arguments += _build_flag_arguments(key, item)
    return shlex.join(arguments)


def _build_flag_arguments(key: str, value: object) -> list[str]:
    if key == "sandbox" and value == "files":  # This mode has no flag of its own.
        return ["--sandbox", "--sandbox-network", "all"]
    if value is False and SETTINGS[key].has_negation:
        return [format_flag(f"no_{key}")]
    if isinstance(value, bool | None):
        return [format_flag(key)] if value else []
    text = f"{value:g}" if isinstance(value, float) else str(value)
    unit = "s" if SETTINGS[key].value_type is ValueType.DURATION else ""
    return [format_flag(key), text + unit]


def _apply_settings(definition: LoopDefinition, settings: Settings) -> LoopDefinition:
    """Override `definition` with `settings` in their committed form: secrets masked, private commands as digests.

    When a command is run, its masks are filled in again from the environment.
    """
    secrets = SecretMasker(os.environ, settings.secrets or definition.secrets)
    changes: dict[str, Any] = {}
    for key, value in settings.get_explicit_values().items():
        if key in _OVERRIDABLE_FIELDS:
            stored_value = (
                private_commands.compute_digest(value)
                if key in private_commands.SETTING_KEYS
                else map_strings(secrets.mask_text, value)
            )
            changes[_OVERRIDABLE_FIELDS[key]] = stored_value
    if settings.sandbox is not None:
        changes["sandbox"] = bool(settings.sandbox)
        changes["has_open_network"] = settings.sandbox == "files"
        changes["sandboxes_programs_only"] = False
    return replace(definition, goal=secrets.mask_user_text(definition.goal), **changes)
