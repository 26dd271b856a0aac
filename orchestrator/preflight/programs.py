"""Determine which programs and scripts a shell command needs, from its source text alone."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from pathlib import Path

from orchestrator.checks.shell import parse_shell

_ASSIGNMENT = re.compile(r"\w+=.*", re.S)
_EXPANSION = re.compile(r"[$`*?\[{]")
_INTERPRETER = re.compile(r"(^|/)((ba|da|z)?sh|python[\d.]*|node|ruby|perl|php)$")
_FILE_NAME = re.compile(r"[\w./][\w./-]*\.\w+")
_WRAPPER_COMMANDS = {"exec", "env", "time", "nohup"}
# These builtins need no program, and do not affect how later commands are resolved.
_NEUTRAL_BUILTINS = {":", "[", "test", "true", "false", "echo", "printf", "exit", "set", "pwd", "read", "wait", "kill"}
# After one of these builtins, the source does not determine which program a word names, or whether it runs.
_OPAQUE_BUILTINS = {
    *("cd", "pushd", ".", "source", "export", "unset", "eval", "alias", "command", "type", "trap", "umask", "ulimit"),
    *("hash", "shift", "return", "local", "readonly"),
}
# With one of these operators anywhere in a command, no program is certain to be required.
_OPAQUE_OPERATORS = {"||", "<<", "<<-", "("}


@dataclass(frozen=True)
class RequiredPrograms:
    programs: tuple[str, ...]  # In execution order.
    is_complete: bool  # False if the analysis stopped before the end of the command.


def find_required_programs(command: str) -> RequiredPrograms:
    """Return the programs that `command` runs, up to the first construct that only a shell can resolve."""
    script = parse_shell(command)
    if script.has_syntax_error or not script.commands or script.operators & _OPAQUE_OPERATORS:
        return RequiredPrograms((), is_complete=False)
    programs: list[str] = []
    for simple_command in script.commands:
        program = next(dropwhile(_is_command_prefix, simple_command.words), None)
        if simple_command.in_compound:
            return RequiredPrograms(tuple(programs), is_complete=False)
        if program is None or program in _NEUTRAL_BUILTINS:
            continue
        if _is_opaque(program):
            return RequiredPrograms(tuple(programs), is_complete=False)
        programs.append(program)
    return RequiredPrograms(tuple(programs), is_complete=True)


def find_required_scripts(command: str) -> list[str]:
    """Return the files that `command` passes to an interpreter that is among its required programs."""
    interpreters = set(filter(_INTERPRETER.search, find_required_programs(command).programs))
    return [
        argument
        for simple_command in parse_shell(command).commands
        for word, argument in pairwise(simple_command.words)
        if word in interpreters and _FILE_NAME.fullmatch(argument)
    ]


def find_syntax_error(command: str) -> str:
    """Return the error that `sh -n` reports for `command`, or "". With `-n` the shell executes nothing."""
    result = subprocess.run(["/bin/sh", "-n"], input=os.fsencode(command), capture_output=True, check=False)
    if result.returncode == 0:
        return ""
    return os.fsdecode(result.stderr).strip().split(": ", 2)[-1]


def is_installed(program: str, root: Path, environ: Mapping[str, str]) -> bool:
    """Return whether `program` is executable. Relative paths, also those in PATH, are resolved against `root`."""
    if "/" in program:
        # `Path.expanduser` raises for an unknown user.
        return shutil.which(root / os.path.expanduser(program)) is not None  # noqa: PTH111
    directories = environ.get("PATH", os.defpath).split(os.pathsep)
    search_path = os.pathsep.join(str(root / directory) for directory in directories)
    return shutil.which(program, path=search_path) is not None


def _is_command_prefix(word: str) -> bool:
    """Return whether `word` is a wrapper command or an assignment, which precedes the program."""
    if word in _WRAPPER_COMMANDS:
        return True
    return bool(_ASSIGNMENT.fullmatch(word)) and not word.startswith("PATH=")


def _is_opaque(word: str) -> bool:
    if word in _OPAQUE_BUILTINS or word.isdigit():
        return True
    return word.startswith(("-", "PATH=")) or bool(_EXPANSION.search(word))
