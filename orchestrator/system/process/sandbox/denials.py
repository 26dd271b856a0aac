"""Find the write that a sandbox denied in a command's output. Neither sandbox reports one in any other way."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

_DENIAL = re.compile(
    r"operation not permitted|\bEPERM\b" if sys.platform == "darwin" else r"read-only file system|\bEROFS\b", re.I
)
_WARNING = re.compile(r"\bwarn(ing)?\b|[a-z]Warning\b", re.I)
_PATH = re.compile(
    r"""['"`\u2018]((?:/|\.git/)[^'"`\u2019\n]+)['"`\u2019]"""  # A quoted path may contain spaces.
    r"""|(?<![^\s(=])((?:/|\.git/)[^\s'"`\u2019:,;)]+)"""
)
# Cargo, for one, prints the path three lines above the reason.
_CONTEXT_LINE_COUNT = 3
_MAX_LINE_LENGTH = 2000


@dataclass(frozen=True)
class DeniedWrite:
    path: Path
    existing_path: Path  # `path` or its nearest ancestor that exists. Only such a path can be made writable.

    @property
    def message(self) -> str:
        return f"the sandbox denied a write to {self.path}"

    @property
    def flag(self) -> str:
        return f"--sandbox-write {shlex.quote(str(self.existing_path))}"

    @property
    def hint(self) -> str:
        return f"allow it with `{self.flag}`, or disable the sandbox with `--no-sandbox`."


def find_denied_write(output: str, root: Path) -> DeniedWrite | None:
    """Return the first denied write in the `output` of a command that ran in the checkout `root`, or None.

    A warning does not count, and neither does a path that this process cannot write outside the sandbox.
    """
    lines = output.splitlines()
    for index, line in enumerate(lines):
        if not _DENIAL.search(line) or _WARNING.search(line):
            continue
        context = reversed(lines[max(0, index - _CONTEXT_LINE_COUNT) : index + 1])
        matches = next(filter(None, (_PATH.findall(text[:_MAX_LINE_LENGTH]) for text in context)), None)
        if not matches:
            continue
        path = root / "".join(matches[-1])  # An earlier path is the program's name, or the source of a copy.
        if path.is_relative_to(root / ".git"):
            return DeniedWrite(path, Path(".git"))
        existing_path = next(candidate for candidate in (path, *path.parents) if os.access(candidate, os.F_OK))
        # The other read-only paths in `root` are the managed files, which no flag makes writable.
        if not path.is_relative_to(root) and os.access(existing_path, os.W_OK):
            return DeniedWrite(path, existing_path)
    return None
