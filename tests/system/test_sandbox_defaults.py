"""Tests of how the `sandbox` setting is resolved and stored."""

import pytest

from orchestrator.config.settings import Config, Settings, parse_flag_settings
from orchestrator.runtime.definition import amend_definition, build_definition, find_differing_keys
from orchestrator.runtime.sandbox_defaults import is_sandbox_needed
from orchestrator.state import codec
from orchestrator.state.definition import LoopDefinition
from orchestrator.system.errors import OrchestratorError

CONFIG = Config.model_validate({"agents": {"fast": {"use": "codex"}, "script": {"use": "./agent.sh"}}})


def build(**settings):
    return build_definition(LoopDefinition("x"), Settings(**settings), CONFIG)


@pytest.mark.parametrize(
    ("settings", "expected_mode"),
    [
        ({"agent": "claude"}, "files"),
        ({"agent": "qwen"}, "files"),
        ({"agent": "acp:my-agent"}, "files"),
        ({"agent": "fast"}, "files"),
        ({"agent": "./agent.sh", "fallback": ("claude",)}, "files"),
        ({"agent": "claude -p"}, False),
        ({"agent": "script"}, False),
        ({"agent": "script", "reviewer": "anthropic:model"}, False),
        ({"agent": "claude", "report_only": True}, False),
        ({"agent": "claude", "sandbox": "off"}, False),
        ({"agent": "claude", "sandbox": True}, True),
        ({"agent": "script", "sandbox": "files"}, "files"),
    ],
)
def test_sandbox_mode_depends_on_agents_and_setting(settings, expected_mode):
    assert build(**settings).sandbox_mode == expected_mode


def test_reviewer_program_is_sandboxed_without_shell_command():
    definition = build(agent="script", reviewer="claude")

    assert definition.sandbox is False
    assert is_sandbox_needed(definition)


def test_files_mode_is_stored_as_boolean_that_earlier_releases_read():
    assert codec.serialize(build(agent="claude"))["sandbox"] is True


def test_invalid_mode_lists_valid_ones():
    with pytest.raises(OrchestratorError, match="must be `files`, `true` or `false`"):
        parse_flag_settings({"sandbox": "network"})


@pytest.mark.parametrize("value", [True, False])
def test_flag_differs_from_armed_default(value):
    assert find_differing_keys(build(agent="claude"), Settings(sandbox=value)) == ["sandbox"]


@pytest.mark.parametrize(
    ("armed", "settings", "expected_mode"),
    [
        (LoopDefinition("x", agent="claude"), {"cap": 9}, False),
        (LoopDefinition("x", agent="claude", sandbox=True), {"cap": 9}, True),
        (LoopDefinition("x", agent="./agent.sh"), {"agent": "claude"}, "files"),
        (LoopDefinition("x", agent="claude", sandbox=True, has_open_network=True), {"sandbox": False}, False),
        (LoopDefinition("x", agent="claude", sandbox=True, has_open_network=True), {"sandbox": True}, True),
    ],
)
def test_extend_preserves_sandbox_mode_unless_amended(armed, settings, expected_mode):
    assert amend_definition(armed, Settings(**settings), CONFIG).sandbox_mode == expected_mode
