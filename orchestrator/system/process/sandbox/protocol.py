"""The sandbox interface: a command's requirements, its policy, and the wrapped command."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class SandboxAccess:
    """The access that one command needs in addition to what every command of its loop has."""

    exchange_directory: Path | None = None  # A managed directory for the files that the command writes for the runner.
    writable_paths: tuple[Path, ...] = ()
    readable_paths: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()
    variable_globs: tuple[str, ...] = ()  # Globs of the model vendors' environment variables that it may inherit.
    published_port: int | None = None  # A port on its loopback interface that the runner must be able to reach.
    read_only: bool = False  # It cannot write to its working directory.
    worktree_root: Path | None = None  # The work tree root, if the command starts in a subdirectory.
    can_read_hidden: bool = False  # It can read the paths in `sandbox_hide`.
    is_agent_program: bool = False


@dataclass(frozen=True)
class SandboxPolicy:
    """The paths and hosts that a sandboxed command can access. Every unlisted path is read-only.

    The rule for a deeper path takes precedence. For the same path, the later field does.
    """

    cwd: Path
    writable: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    hosts: tuple[str, ...] | None = ()  # None allows the whole network.
    published_port: int | None = None
    on_host_denied: Callable[[str], None] = lambda _: None  # It receives the entry that would allow the host.
    can_update_keychain: bool = False  # On macOS, an agent program stores its refreshed login there.

    @property
    def rules(self) -> list[tuple[Path, str]]:
        """Each path with its access mode. A later rule overrides an earlier one."""
        paths_by_mode = {"writable": self.writable, "read_only": self.read_only, "hidden": self.hidden}
        mode_by_path = {path: mode for mode, paths in paths_by_mode.items() for path in paths}
        return sorted(mode_by_path.items(), key=lambda rule: len(rule[0].parts))


@dataclass(frozen=True)
class WrappedCommand:
    """The arguments and environment with which a command is started in a sandbox."""

    args: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    pass_fds: Sequence[int] = ()
    on_start: Callable[["subprocess.Popen[bytes]"], None] = lambda _: None


class Sandbox(Protocol):
    failure_hint: str  # The hint to show if the sandbox does not work on this machine.

    def wrap(
        self, args: Sequence[str], env: Mapping[str, str], policy: SandboxPolicy
    ) -> AbstractContextManager[WrappedCommand]:
        """Yield the command that runs `args` under `policy`. It must run inside the block."""


class SandboxError(Exception):
    """The sandbox could not be created, so the command never ran."""
