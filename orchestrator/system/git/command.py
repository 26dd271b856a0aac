"""The wrapper around the git command. Standard library only, because the hooks import it."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.command_journal import journal_command, parse_locking_command
from orchestrator.system.text import encode_argument

GIT_TIMEOUT_SECONDS = 120.0
LOCK_TIMEOUT_SECONDS = 5.0

# Every git process that the orchestrator starts has this variable. The git hook admits such a process, and a resume
# waits for it.
MANAGED_GIT_VARIABLE = "ORCHESTRATOR_GIT"

# Each of these would point a child at another repository, or change what a path means to git.
_EXCLUDED_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "NAMESPACE", "PREFIX", "OBJECT_DIRECTORY"),
        *("ALTERNATE_OBJECT_DIRECTORIES", "LITERAL_PATHSPECS", "GLOB_PATHSPECS", "NOGLOB_PATHSPECS"),
        "ICASE_PATHSPECS",
    )
) | {"PYTEST_CURRENT_TEST", MANAGED_GIT_VARIABLE}

_HOOK_EVENTS = (
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite", "pre-merge-commit"),
    *("post-merge", "post-checkout", "post-index-change", "reference-transaction", "pre-push", "pre-auto-gc"),
)
CONFIG_OVERRIDES = (
    # An agent can write the repository's config, so override every setting that could hide a change.
    *("core.fsmonitor=false", "core.trustctime=true", "core.ignoreStat=false", "maintenance.auto=false"),
    "core.safecrlf=false",  # Mixed line endings in an agent's file must not prevent a commit or a backup.
    # `--no-verify` would still run prepare-commit-msg, post-commit and reference-transaction.
    f"core.hooksPath={os.devnull}",
    *(f"hook.{event}.enabled=false" for event in _HOOK_EVENTS),  # For hooks that `hook.NAME.command` defines.
)


def get_inherited_environment() -> dict[str, str]:
    """Return this process's environment without the variables that a child must not inherit."""
    return {name: value for name, value in os.environ.items() if name not in _EXCLUDED_VARIABLES}


def join_with_nul(paths: Iterable[str]) -> bytes:
    """Encode `paths` as NUL-terminated input for git's `-z` options."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


class GitError(OrchestratorError):
    """A git command failed."""


class Git:
    """Runs git in `cwd`. Commands that may take a lock are journaled in `journal_directory`, if it is given.

    With `git_dir`, git uses that directory for the work tree `cwd`, whatever `.git` it would find there.
    """

    def __init__(self, cwd: Path, journal_directory: Path | None = None, git_dir: Path | None = None) -> None:
        self._cwd = cwd
        self._journal_directory = journal_directory
        # These are the only variables that the user's hooks inherit.
        self.hook_variables = {MANAGED_GIT_VARIABLE: str(cwd), "LANGUAGE": "en"}
        if git_dir:
            self.hook_variables |= {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(cwd)}
        self.variables = {
            **self.hook_variables,
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
        }
        self._environment = get_inherited_environment() | self.variables
        self._hooks_environment = get_inherited_environment() | self.hook_variables
        self._reader: subprocess.Popen[bytes] | None = None

    def __call__(
        self,
        *args: str,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
        hooks: bool = False,
        timeout: float = GIT_TIMEOUT_SECONDS,
        codes: tuple[int, ...] = (0,),
    ) -> str:
        """Run git with `args`, and return its output without the final newline.

        Raise GitError unless the exit code is in `codes`. If another process holds a lock, retry for
        `LOCK_TIMEOUT_SECONDS`. With `hooks`, git runs as it does for the user, without the overrides that hooks would
        inherit.
        """
        options = [] if hooks else [argument for setting in CONFIG_OVERRIDES for argument in ("-c", setting)]
        if args[0] == "commit" and not hooks:
            options += self._hook_name_overrides
        base_environment = self._hooks_environment if hooks else self._environment
        argv, environment = ["git", *options, *args], {**base_environment, **(env or {})}
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while True:
            exit_code, stdout, stderr = self._run_process(argv, stdin, environment, timeout)
            if exit_code in codes:
                return os.fsdecode(stdout).removesuffix("\n")
            is_locked = ".lock': File exists" in stderr
            if not is_locked or time.monotonic() > deadline:
                raise _build_git_error(args[0], exit_code, stderr, is_locked)
            time.sleep(0.1)

    @cached_property
    def _hook_name_overrides(self) -> list[str]:
        """Options that disable each hook in git's config by name, for a git that cannot disable a whole event."""
        keys = self("config", "-z", "--name-only", "--get-regexp", r"^hook\..+\.command$", codes=(0, 1)).split("\0")
        names = [key.removesuffix(".command") for key in keys if key and "=" not in key]
        return [argument for name in names for argument in ("-c", f"{name}.enabled=false")]

    def try_run(self, *args: str, hooks: bool = False) -> str | None:
        """Run git with `args`, and return its output, or None if it fails."""
        try:
            return self(*args, hooks=hooks)
        except GitError:
            return None

    def list_paths(self, command: str, *args: str) -> list[str]:
        """Run `command` with `-z`, and return its NUL-terminated fields."""
        return self(command, "-z", *args).split("\0")[:-1]

    def list_refs(self, *patterns: str) -> list[str]:
        """List the full names of the refs that match `patterns`."""
        return self("for-each-ref", "--format=%(refname)", *patterns).split()

    def read_blob(self, name: str) -> bytes | None:
        """Return the blob `name`, which is `REV:PATH` or an object id, or None if there is none."""
        git_object = self._query_object("contents", name)
        return git_object[2] if git_object and git_object[1] == "blob" else None

    def read_filtered(self, name: str, path: str) -> bytes | None:
        """Return the blob `name` as a checkout would write it to `path`, or None if a filter fails."""
        argv = ["git", "cat-file", "--filters", f"--path={path}", name]
        exit_code, stdout, _ = self._run_process(argv, None, self._environment, GIT_TIMEOUT_SECONDS)
        return stdout if exit_code == 0 else None

    def resolve_object(self, name: str, object_type: str | None = None) -> str | None:
        """Return the id of the object `name`, or None if it does not exist or is not of `object_type`."""
        git_object = self._query_object("info", name)
        return git_object[0] if git_object and object_type in (None, git_object[1]) else None

    def list_directory(self, rev: str, directory: str) -> list[str]:
        """List the paths directly inside `directory` in `rev`."""
        git_object = self._query_object("contents", f"{rev}:{directory}")
        if git_object is None or git_object[1] != "tree":
            return []
        # Each entry of a tree is `MODE NAME`, a NUL, and an id in binary.
        entries = re.findall(rb"\d+ ([^\0]+)\0.{%d}" % (len(git_object[0]) // 2), git_object[2], re.S)
        return [f"{directory}/{os.fsdecode(name)}" for name in entries]

    def close(self) -> None:
        if self._reader is not None:
            self._reader.communicate()
            self._reader = None

    def _query_object(self, request: str, name: str) -> tuple[str, str, bytes] | None:
        """Return the id, type and content of the object `name`, or None if it does not exist.

        A long-lived `cat-file` process answers in microseconds, where a new process takes milliseconds.
        """
        if "\n" in name or name.endswith("\r"):  # The batch protocol is line-based.
            name = self.try_run("rev-parse", "--verify", name) or "refs/none"
        if self._reader is None:
            self._reader = self._spawn_process(
                ["git", "cat-file", "--batch-command"], subprocess.PIPE, self._environment
            )
        assert self._reader.stdin is not None
        assert self._reader.stdout is not None
        with suppress(BrokenPipeError):  # If git has died, the empty reply below reports it.
            os.write(self._reader.stdin.fileno(), os.fsencode(f"{request} {name}\n"))
        header = self._reader.stdout.readline().split()
        if not header:
            self.close()
            raise GitError(f"git could not read {name}.", "check that git is 2.36 or later, and run `git fsck`.")
        if not header[-1].isdigit():
            return None
        content = self._reader.stdout.read(int(header[2]) + 1)[:-1] if request == "contents" else b""
        return header[0].decode(), header[1].decode(), content

    def _run_process(
        self, argv: list[str], stdin: bytes | None, env: Mapping[str, str], timeout: float
    ) -> tuple[int, bytes, str]:
        with ExitStack() as stack:
            stdin_descriptor = subprocess.DEVNULL
            if self._journal_directory and (command := parse_locking_command(argv)):
                stdin_descriptor = stack.enter_context(journal_command(self._journal_directory, command, stdin or b""))
            # With a pipe, a git that outlives this process could act on truncated input.
            elif stdin is not None:
                from tempfile import TemporaryFile

                file = stack.enter_context(TemporaryFile())
                file.write(stdin)
                file.seek(0)
                stdin_descriptor = file.fileno()
            child = stack.enter_context(self._spawn_process(argv, stdin_descriptor, env, subprocess.PIPE))
            try:
                stdout, stderr_bytes = child.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                _terminate_process(child)
                return -1, b"", f"no answer within {timeout:g} seconds"
        return child.returncode, stdout, (stderr_bytes or stdout).decode(errors="replace").strip()

    def _spawn_process(
        self, argv: list[str], stdin: int, env: Mapping[str, str], stderr: int = subprocess.DEVNULL
    ) -> "subprocess.Popen[bytes]":
        try:
            # In a separate session, git completes and releases its locks even if this process group is killed.
            return subprocess.Popen(
                [encode_argument(argument) for argument in argv],
                cwd=self._cwd,
                env=env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise OrchestratorError(
                f"cannot run git in {self._cwd}: {error.filename} was not found.",
                "install git 2.36 or later, and check that the directory exists.",
            ) from error


def _terminate_process(child: "subprocess.Popen[bytes]") -> None:
    """Terminate the process group of `child`. SIGTERM comes first, so that git removes its lock files."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal_number)
        with suppress(subprocess.TimeoutExpired):
            child.wait(2)


def _build_git_error(command: str, exit_code: int, stderr: str, is_locked: bool) -> GitError:
    if is_locked:
        lock = stderr.partition("Unable to create '")[2].partition("': File exists")[0]
        return GitError(
            f"git is locked by {lock}.",
            "wait for the other git command. If none is running, delete that file; then try again.",
        )
    cause = " ".join(stderr.split())[-500:] or f"exit code {exit_code}"
    return GitError(f"`git {command}` failed: {cause}", "fix that, then run the same command again.")
