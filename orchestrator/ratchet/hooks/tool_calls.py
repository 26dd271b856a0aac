"""Simulation of the writes in an agent's tool call, in the formats of Claude Code, Codex and Gemini."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.system.files import read_text

_PATCH = re.compile(r"\*\*\* Begin Patch\s*\n(.*?)^\*\*\* End Patch", re.S | re.M)
_PATCHED_FILE = re.compile(r"^\*\*\* (Add|Delete|Update) File: (.+)\n(?:\*\*\* Move to: (.+)\n)?", re.M)


def simulate_writes(call: Mapping[str, Any]) -> dict[Path, str | None]:
    """Return the new text of each file that `call` writes, or None for a deleted file.

    An edit that does not apply writes nothing.
    """
    cwd, arguments = Path(call.get("cwd") or "."), call["tool_input"]
    if isinstance(arguments, str):
        arguments = {"command": arguments}
    if name := arguments.get("file_path"):
        file = cwd / name
        if "content" in arguments:
            return {file: arguments["content"]}
        if not _is_edit(arguments):
            return {}
        edits = arguments.get("edits") or [arguments]
        text = _apply_edits(read_text(file), edits)
        return {} if text is None else {file: text}
    command = arguments.get("command") or arguments.get("input") or ""
    if not isinstance(command, str):
        command = "\n".join(command)
    patch = _PATCH.search(command)
    return dict(_apply_patch(cwd, patch[1])) if patch else {}


def _is_edit(arguments: Mapping[str, Any]) -> bool:
    return "edits" in arguments or "old_string" in arguments


def _apply_edits(text: str | None, edits: list[Mapping[str, Any]]) -> str | None:
    for edit in edits:
        old = edit["old_string"].replace("\r\n", "\n")
        new = edit["new_string"].replace("\r\n", "\n")
        replace_all = edit.get("replace_all") or edit.get("allow_multiple") or edit.get("expected_replacements", 1) > 1
        if not old:
            text = text or new
        elif text is not None and old in text:
            text = text.replace(old, new) if replace_all else text.replace(old, new, 1)
        elif text is not None and old.strip():  # Gemini also matches text whose whitespace differs.
            pattern = r"\s+".join(map(re.escape, old.split()))
            replacement = new.strip().replace("\\", r"\\")
            text = re.sub(pattern, replacement, text, count=1)
    return text


def _apply_patch(cwd: Path, patch: str) -> Iterator[tuple[Path, str | None]]:
    _, *parts = _PATCHED_FILE.split(patch)
    for index in range(0, len(parts), 4):
        action, name, destination, body = parts[index : index + 4]
        file = cwd / name.strip()
        lines = body.removesuffix("\n").split("\n")
        if action == "Delete":
            yield file, None
        elif action == "Add":
            yield file, "".join(f"{line[1:]}\n" for line in lines)
        else:
            text = _apply_hunks(read_text(file) or "", lines)
            if text is None:
                continue
            if destination:
                yield file, None
                file = cwd / destination.strip()
            yield file, text


def _apply_hunks(text: str, patch_lines: list[str]) -> str | None:
    """Apply Codex's `patch_lines` to `text`, or return None if a hunk does not match.

    The hunks have no line numbers. Each is located after the previous one, and after the line that its `@@` header
    names, if any.
    """
    lines, position = text.split("\n"), 0
    patch = "".join(f"{line}\n" for line in patch_lines)
    _, *parts = re.split(r"^@@(.*)\n?", f"@@\n{patch}", flags=re.M)
    for anchor, hunk in zip(parts[::2], parts[1::2], strict=True):
        if anchor.strip():
            position = _find_lines(lines, [anchor], position) or position
        rows = [row or " " for row in hunk.split("\n")[:-1] if not row.startswith("*** ")]
        old = [row[1:] for row in rows if row[0] in " -"]
        new = [row[1:] for row in rows if row[0] in " +"]
        if old == new:
            continue
        start = _find_lines(lines, old, position) if old else len(lines) - 1
        if start is None:
            return None
        lines[start : start + len(old)] = new
        position = start + len(new)
    return "\n".join(lines)


def _find_lines(lines: list[str], expected_lines: list[str], start: int) -> int | None:
    """Return the first index from `start` at which `lines` has `expected_lines`, ignoring outer whitespace."""
    for normalize in (str.rstrip, str.strip):
        normalized_lines = list(map(normalize, expected_lines))
        for index in range(start, len(lines) - len(expected_lines) + 1):
            if all(normalize(lines[index + offset]) == line for offset, line in enumerate(normalized_lines)):
                return index
    return None
