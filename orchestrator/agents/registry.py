"""Resolve the value of `--agent` to an `Agent`."""

import inspect
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import TYPE_CHECKING, cast

from orchestrator.agents import adapters
from orchestrator.agents.acp.agent import AcpAgent
from orchestrator.agents.acp.presets import PREFIX, PRESETS
from orchestrator.agents.adapter import Adapter
from orchestrator.agents.command import CommandAgent
from orchestrator.agents.direct import APIS, DirectModel
from orchestrator.agents.pricing import has_price, price_reply
from orchestrator.agents.program import ProgramAgent
from orchestrator.agents.protocol import Agent, Reply, ReplyField, Request
from orchestrator.agents.requirements import ALL_VENDOR_KEYS, SandboxRequirements, filter_valid_hosts
from orchestrator.state.definition import AgentProfile, Price
from orchestrator.state.layout import LOOP_ID_PATTERN
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.process.sandbox.protocol import SandboxAccess

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "orchestrator.agents"
_DETECTION_ORDER = ("claude", "codex", "gemini", "opencode")
BUILT_IN = tuple(dict.fromkeys([*_DETECTION_ORDER, *(module.name for module in iter_modules(adapters.__path__))]))
BUILT_IN_AND_PRESET_NAMES = (*BUILT_IN, *PRESETS)


def resolve_profile(text: str, named_profiles: Mapping[str, AgentProfile]) -> AgentProfile:
    """Resolve `text`: a key of `named_profiles`, `API:MODEL`, an agent program's name or a shell command."""
    if text in named_profiles:
        return named_profiles[text]
    api, colon, model = text.partition(":")
    return AgentProfile(api, model) if colon and api in APIS else AgentProfile(text)


def is_direct(profile: AgentProfile) -> bool:
    return profile.use in APIS


def is_acp_agent(use: str) -> bool:
    """Return whether `use` names an ACP agent. A plug-in takes precedence over a preset with the same name."""
    return use.startswith(PREFIX) or (use in PRESETS and use not in find_adapter_plugins())


def is_agent_program(use: str) -> bool:
    """Return whether `use` names an adapter's program or an ACP agent, as opposed to a shell command or an API."""
    if use in BUILT_IN_AND_PRESET_NAMES or use.startswith(PREFIX):
        return True
    return bool(LOOP_ID_PATTERN.fullmatch(use)) and use in find_adapter_plugins()


def find_unpriced_model(profile: AgentProfile, model: str | None, prices: Mapping[str, Price]) -> str | None:
    """Return the model that `profile` would use, if the agent reports only tokens and the model has no price."""
    adapter = load_adapter(profile.use)
    model = model or profile.model
    reports_only_tokens = is_direct(profile) or (adapter is not None and not adapter.reports_cost)
    if not reports_only_tokens or not model or profile.price or has_price(model, prices):
        return None
    return model


def load_adapter(name: str) -> Adapter | None:
    """Return the built-in or plug-in adapter called `name`, or None."""
    if name in BUILT_IN:
        return _instantiate_adapter(import_module(f"{adapters.__name__}.{name}"))
    if not LOOP_ID_PATTERN.fullmatch(name) or name not in find_adapter_plugins():
        return None
    try:
        adapter: Adapter = find_adapter_plugins()[name].load()()
    except Exception as error:
        raise OrchestratorError(
            f'the adapter "{name}" ({find_adapter_plugins()[name].value}) cannot be loaded: {error!r}.',
            "fix or uninstall its package.",
        ) from error
    return adapter


def _instantiate_adapter(module: ModuleType) -> Adapter:
    """Instantiate the one `Adapter` subclass that `module` defines."""
    classes = [member for _, member in inspect.getmembers(module, inspect.isclass)]
    (adapter_class,) = (
        member for member in classes if member.__module__ == module.__name__ and Adapter in member.__mro__
    )
    return cast(Adapter, adapter_class())


@cache
def find_adapter_plugins() -> dict[str, "EntryPoint"]:
    """Return the entry points of the installed adapter plug-ins, by name, without loading them."""
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def get_sandbox_requirements(use: str, env: Mapping[str, str]) -> SandboxRequirements:
    """Return the sandbox requirements of the agent `use`.

    A shell command, or an adapter that declares none, can reach only the vendors that are configured in `env`.
    """
    if is_acp_agent(use) and (preset := PRESETS.get(use)):
        return SandboxRequirements(
            tuple(Path.home() / directory for directory in preset.home_directories),
            hosts=preset.hosts,
            keys=ALL_VENDOR_KEYS,
        )
    get_requirements = getattr(load_adapter(use), "needs", None)
    return get_requirements(env) if get_requirements else SandboxRequirements(keys=ALL_VENDOR_KEYS)


def detect_agent() -> str | None:
    """Return the name of the first agent program that is installed, or None."""
    presets = (name for name, preset in PRESETS.items() if preset.is_installed)
    return next(filter(shutil.which, BUILT_IN), None) or next(presets, None)


def create_agent(
    profile: AgentProfile, env: Mapping[str, str] | None = None, prices: Mapping[str, Price] | None = None
) -> Agent:
    """Create the agent for `profile`. `env` is added to each call's environment, and `prices` is keyed by model."""
    if is_direct(profile):
        agent: Agent = DirectModel(profile.use, profile.base_url)
    elif is_acp_agent(profile.use):
        agent = AcpAgent(profile.use.removeprefix(PREFIX).strip(), PRESETS.get(profile.use), profile.program)
    elif adapter := load_adapter(profile.use):
        agent = ProgramAgent(adapter, profile.program)
    else:
        agent = CommandAgent(profile.use)
    return _ConfiguredAgent(agent, profile, env or {}, prices or {})


@dataclass(frozen=True)
class _ConfiguredAgent:
    """Wraps `agent` to apply the settings of `profile` to each request, and to price each reply."""

    agent: Agent
    profile: AgentProfile
    env: Mapping[str, str]
    prices: Mapping[str, Price]

    def describe_reporting(self, reply_field: ReplyField) -> str:
        return self.agent.describe_reporting(reply_field)

    def call(self, request: Request) -> Reply:
        return self._call_with_profile(self.agent.call, request)

    def recover_usage(self, request: Request) -> Reply:
        return self._call_with_profile(self.agent.recover_usage, request)

    def _call_with_profile(self, method: Callable[[Request], Reply], request: Request) -> Reply:
        profile = self.profile
        request = replace(
            request,
            model=request.model or profile.model,
            args=(*profile.args, *request.args),
            env={**self.env, **request.env},
        )
        if request.access:
            request = replace(request, access=self._grant_requirements(request.access))
        reply = method(request)
        if request.budget_usd is not None and not reply.model and not profile.price:
            reply = self._assume_default_model(reply)
        return price_reply(reply, profile.price, self.prices, is_single_request=is_direct(profile))

    def _assume_default_model(self, reply: Reply) -> Reply:
        """Price `reply` as the adapter's default model, so that a cost budget works if the program names no model."""
        default_model = getattr(load_adapter(self.profile.use), "default_model", "")
        is_unpriced = "" in reply.usage and reply.usage[""].cost_usd is None
        return replace(reply, model=default_model, is_usage_estimated=True) if default_model and is_unpriced else reply

    def _grant_requirements(self, access: SandboxAccess) -> SandboxAccess:
        env = {**os.environ, **self.env}
        requirements = get_sandbox_requirements(self.profile.use, env)
        for directory in requirements.directories:
            directory.mkdir(parents=True, exist_ok=True)
        configured_servers = filter_valid_hosts([value for value in self.env.values() if value.startswith("http")])
        hosts = (*access.hosts, *requirements.collect_hosts(env), *configured_servers)
        return replace(
            access,
            writable_paths=(*requirements.directories, *requirements.files),
            readable_paths=(*requirements.settings_files, *requirements.cloud_credentials),
            is_agent_program=is_agent_program(self.profile.use),
            hosts=hosts,
            variable_globs=requirements.keys,
        )
