"""Installation of the pre-write hook in an agent's project settings. All other settings are preserved."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.ratchet.hooks.git_hook import write_hook_script
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text, write_atomic
from orchestrator.system.git.repo import Repo

SCRIPT_PATH = "orchestrator/pre-write"
# The settings may be committed, so the command has no machine-specific path and does nothing without the script.
_HOOK_COMMAND = f'h="$(git rev-parse --git-common-dir 2>/dev/null)/{SCRIPT_PATH}"; [ ! -x "$h" ] || exec "$h"'


class HookSpec(NamedTuple):
    """An agent's settings `file`, the `event` that precedes a tool call, and a pattern for its `tools` that write."""

    file: str
    event: str
    tools: str

    def build_entry(self, command: str) -> dict[str, Any]:
        """Build the hook entry that runs `command` before each tool that writes."""
        return {"matcher": self.tools, "hooks": [{"type": "command", "command": command}]}

    def build_settings(self, command: str) -> dict[str, Any]:
        """Build a settings document whose only hook runs `command`."""
        return {"hooks": {self.event: [self.build_entry(command)]}}


HOOK_SPECS = {
    "claude": HookSpec(".claude/settings.json", "PreToolUse", "Write|Edit|MultiEdit"),
    "codex": HookSpec(".codex/hooks.json", "PreToolUse", "Write|Edit|Bash"),
    "gemini": HookSpec(".gemini/settings.json", "BeforeTool", "write_file|replace"),
}


def install_agent_hook(repo: Repo, agent: str) -> Path:
    """Add the pre-write hook to the project settings of `agent`, and return the settings file."""
    spec = HOOK_SPECS[agent]
    file = repo.root / spec.file
    settings = _read_settings(file, spec)
    write_hook_script("pre-write", repo.common_dir / SCRIPT_PATH)
    entries = settings.setdefault("hooks", {}).setdefault(spec.event, [])
    if not any(map(_is_managed_entry, entries)):
        entries.append(spec.build_entry(_HOOK_COMMAND))
        _write_settings(file, settings)
    return file


def uninstall_agent_hook(repo: Repo, agent: str) -> list[Path]:
    """Remove the pre-write hook from the project settings of `agent`, and return the changed files."""
    spec = HOOK_SPECS[agent]
    file = repo.root / spec.file
    if SCRIPT_PATH not in (read_text(file) or ""):
        return []
    settings = _read_settings(file, spec)
    hooks = settings.get("hooks", {})
    hooks[spec.event] = [entry for entry in hooks.get(spec.event, []) if not _is_managed_entry(entry)]
    if not hooks[spec.event]:
        del hooks[spec.event]
    if not hooks:
        settings.pop("hooks", None)
    if settings:
        _write_settings(file, settings)
    else:
        file.unlink()
    return [file]


def _is_managed_entry(entry: object) -> bool:
    return SCRIPT_PATH in json.dumps(entry)


def _read_settings(file: Path, spec: HookSpec) -> dict[str, Any]:
    try:
        text = (read_text(file) or "").strip()
        settings: dict[str, Any] = json.loads(text or "{}")
        if not isinstance(settings.get("hooks", {}).get(spec.event, []), list):
            raise TypeError(f"hooks.{spec.event} is not a list")
    except (ValueError, TypeError, AttributeError) as error:
        raise OrchestratorError(
            f"{spec.file} is not a valid JSON settings file ({error}), so it was not modified.",
            f"fix the file, or add this setting manually: {json.dumps(spec.build_settings(_HOOK_COMMAND))}",
        ) from error
    return settings


def _write_settings(file: Path, settings: dict[str, Any]) -> None:
    """Write `settings` to `file`, with the indentation that the file already uses."""
    first_indent = re.search(r"^[ \t]+", read_text(file) or "", re.M)
    indent = first_indent[0] if first_indent else 2
    write_atomic(file.resolve(), json.dumps(settings, indent=indent, ensure_ascii=False) + "\n")
