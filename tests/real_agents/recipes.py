"""For each agent, the settings that point it at the scripted API, and the replies that make it act."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.scripted_api import CallTool, Prices, SendText, Step


@dataclass(frozen=True)
class Recipe:
    """The test configuration of one agent.

    In `environment` and `files`, `$URL` expands to the scripted API's URL and `$HOME` to the temporary home. They
    also select the model, so a command needs no `--model`. `script_edit` replaces whole lines.
    """

    environment: Mapping[str, str]
    headless_args: str  # The arguments that read a prompt from stdin, and allow edits and commands.
    script_edit: Callable[[Path, str, str], list[Step]]
    script_shell: Callable[[str], list[Step]] | None
    files: Mapping[str, str] = field(default_factory=dict)  # Contents by path, relative to HOME.
    prices: Prices | None = None  # None for an agent that reports no cost


def _script_claude_edit(path: Path, old_text: str, new_text: str) -> list[Step]:
    return [
        CallTool("Read", {"file_path": str(path)}),
        CallTool("Edit", {"file_path": str(path), "old_string": old_text, "new_string": new_text}),
    ]


def _script_codex_edit(path: Path, old_text: str, new_text: str) -> list[Step]:
    hunk = [f"-{line}" for line in old_text.splitlines()] + [f"+{line}" for line in new_text.splitlines()]
    patch = ["*** Begin Patch", f"*** Update File: {path}", "@@", *hunk, "*** End Patch"]
    return [CallTool("apply_patch", "\n".join(patch))]


def _script_gemini_edit(path: Path, old_text: str, new_text: str) -> list[Step]:
    change = {"old_string": old_text, "new_string": new_text, "instruction": "Replace the text."}
    return [CallTool("replace", {"file_path": str(path), **change})]


def _script_opencode_edit(path: Path, old_text: str, new_text: str) -> list[Step]:
    return [
        CallTool("read", {"filePath": str(path)}),
        CallTool("edit", {"filePath": str(path), "oldString": old_text, "newString": new_text}),
    ]


def _script_aider_edit(path: Path, old_text: str, new_text: str) -> list[Step]:
    """Aider has no tools: the reply contains the edit, and so ends the turn."""
    root = next(directory for directory in path.parents if (directory / ".git").exists())
    block = ["<<<<<<< SEARCH", *old_text.splitlines(), "=======", *new_text.splitlines(), ">>>>>>> REPLACE"]
    return [SendText("\n".join([str(path.relative_to(root)), "```", *block, "```", ""]))]


CODEX_CONFIG = """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }

[model_providers.scripted]
name = "scripted"
base_url = "$URL/v1"
env_key = "SCRIPTED_API_KEY"
wire_api = "responses"
"""

GEMINI_SETTINGS = {
    "model": {"name": "gemini-2.5-pro"},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}

OPENCODE_CONFIG = {
    "model": "scripted/model",
    "autoupdate": False,
    "share": "disabled",
    "enabled_providers": ["scripted"],
    "provider": {
        "scripted": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "$URL/v1", "apiKey": "dummy"},
            "models": {"model": {"cost": {"input": 3, "cache_read": 0.3, "output": 15}}},
        }
    },
}

AIDER_MODELS = {
    "openai/gpt-4o": {
        "litellm_provider": "openai",
        "mode": "chat",
        "max_input_tokens": 128_000,
        "input_cost_per_token": 2.5e-6,
        "output_cost_per_token": 10e-6,
    }
}

RECIPES = {
    "claude": Recipe(
        environment={
            "ANTHROPIC_BASE_URL": "$URL",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_MODEL": "sonnet",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        },
        headless_args="-p --output-format json --permission-mode acceptEdits --allowedTools Bash",
        script_edit=_script_claude_edit,
        script_shell=lambda command: [CallTool("Bash", {"command": command})],
        prices=Prices(uncached_input=2, cached_input=0.1, output=10),  # The pinned version's prices for sonnet.
    ),
    "codex": Recipe(
        environment={"CODEX_HOME": "$HOME/.codex", "SCRIPTED_API_KEY": "dummy"},
        files={".codex/config.toml": CODEX_CONFIG},
        headless_args="exec --json --sandbox workspace-write -",
        script_edit=_script_codex_edit,
        script_shell=lambda command: [CallTool("exec_command", {"cmd": command})],
    ),
    "gemini": Recipe(
        environment={"GOOGLE_GEMINI_BASE_URL": "$URL", "GEMINI_API_KEY": "dummy"},
        files={".gemini/settings.json": json.dumps(GEMINI_SETTINGS)},
        headless_args="--skip-trust -o json --approval-mode yolo",
        script_edit=_script_gemini_edit,
        script_shell=lambda command: [CallTool("run_shell_command", {"command": command})],
    ),
    "opencode": Recipe(
        environment={
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
        },
        files={".config/opencode/opencode.json": json.dumps(OPENCODE_CONFIG)},
        # Without `--title`, OpenCode requests one from the model, which would consume a step.
        headless_args="run --pure --format json --title test",
        script_edit=_script_opencode_edit,
        script_shell=lambda command: [CallTool("bash", {"command": command, "description": "Run the command"})],
        prices=Prices(uncached_input=3, cached_input=0.3, output=15),
    ),
    "aider": Recipe(
        environment={
            "OPENAI_API_BASE": "$URL/v1",
            "OPENAI_API_KEY": "dummy",
            "AIDER_MODEL": "openai/gpt-4o",
            "AIDER_WEAK_MODEL": "openai/gpt-4o",
            "AIDER_EDIT_FORMAT": "diff",
            "AIDER_ANALYTICS": "false",
            "AIDER_CHECK_UPDATE": "false",
            "AIDER_SHOW_RELEASE_NOTES": "false",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
        files={".aider.model.metadata.json": json.dumps(AIDER_MODELS)},
        headless_args="--message-file /dev/stdin --yes-always --no-auto-commits --no-gitignore --no-stream "
        "--map-tokens 0 --chat-history-file /dev/null --input-history-file /dev/null",
        script_edit=_script_aider_edit,
        script_shell=None,
        prices=Prices(uncached_input=2.5, cached_input=1.25, output=10),  # LiteLLM's prices for gpt-4o.
    ),
}
