"""Git commands that contact a remote: `ls-remote`, `fetch` and `push`.

Local commands run in a session of their own (see `command.py`). These stay in the caller's session, so that SSH can
read a key's passphrase from the terminal and Ctrl-C ends a stalled transfer. Git itself never prompts for credentials.
"""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import psutil

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.command import CONFIG_OVERRIDES, GitError, get_inherited_environment
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import strip_control_characters

TRANSFER_TIMEOUT_SECONDS = 1800.0
_TERMINATION_TIMEOUT_SECONDS = 2.0
_MAX_ERROR_LENGTH = 500

# The token is passed in the environment, because any local user can read a command line.
_TOKEN_VARIABLE = "ORCHESTRATOR_FORGE_TOKEN"
_CREDENTIAL_HELPER = f'!f() {{ echo username=oauth2; echo "password=${_TOKEN_VARIABLE}"; }}; f'

# The status lines of `git push --porcelain`, and their flags. A hook can print other lines.
_STATUS_LINE = re.compile(r"^([ +*!=-])\t(\S*:\S+)\t(.*)$", re.MULTILINE)
_REJECTED = "!"
_UP_TO_DATE = "="


@dataclass(frozen=True)
class Credentials:
    """A token for one origin. Git uses it only if the user's credential helpers return nothing."""

    origin: str
    token: str = field(repr=False)


def list_refs(repo: Repo, remote: str, *names: str, login: Credentials | None = None) -> dict[str, str]:
    """Map each of `names` that exists on `remote` to its commit, or to its target if it is a symbolic ref."""
    result = _run_git(repo, login, "ls-remote", "--symref", "--", remote, *names)
    _check_exit_code("ls-remote", result)
    targets: dict[str, str] = {}
    for line in result.stdout.splitlines():
        target, name = line.removeprefix("ref: ").split("\t")
        targets.setdefault(name, target)  # A symbolic ref is listed twice: its target first, then its commit.
    return targets


def fetch_ref(repo: Repo, remote: str, refspec: str, login: Credentials | None = None) -> None:
    """Fetch `refspec` from `remote`, without tags."""
    _check_exit_code("fetch", _run_git(repo, login, "fetch", "--no-tags", "--", remote, refspec))


def push_ref(
    repo: Repo, remote: str, refspec: str, login: Credentials | None = None, *, lease: str | None = None
) -> Literal["pushed", "up-to-date"]:
    """Push `refspec` to `remote`, and raise `GitError` if it is rejected.

    `lease` is a `REF:COMMIT` pair. It forces the push only if the remote's REF is still at COMMIT.
    """
    return push_refs(repo, remote, [refspec], login, leases=[lease] if lease else [])


def push_refs(
    repo: Repo,
    remote: str,
    refspecs: Sequence[str],
    login: Credentials | None = None,
    *,
    leases: Sequence[str] = (),
    hooks: bool = False,
) -> Literal["pushed", "up-to-date"]:
    """Push `refspecs` with one command, as `push_ref` does. With `hooks`, the `pre-push` hook can reject them all."""
    # Git LFS uploads its objects from the pre-push hook.
    if any((repo.common_dir / "lfs" / "objects").glob("*")) and not (hooks and _has_pre_push_file(repo)):
        source_refs = [refspec.partition(":")[0] for refspec in refspecs]
        _check_exit_code("push", _run_git(repo, login, "lfs", "push", remote, *source_refs))

    options = [f"--force-with-lease={lease}" for lease in leases]
    result = _run_git(repo, login, "push", "--porcelain", *options, "--", remote, *refspecs, hooks=hooks)
    statuses = _STATUS_LINE.findall(result.stdout)
    if hooks and result.returncode == 1 and not statuses and "failed to push some refs" in result.stderr:
        output = _format_output(result.stdout + result.stderr.rpartition("error: failed to push")[0])
        raise GitError(
            f"your pre-push hook rejected the push: {output or 'it printed nothing.'}", "fix that, then try again."
        )
    for flag, _, summary in statuses:
        if flag == _REJECTED:
            raise GitError(f"`git push` failed: {summary}", f"fetch from {remote}, and compare the branches.")
    _check_exit_code("push", result)
    return "up-to-date" if all(flag == _UP_TO_DATE for flag, _, _ in statuses) else "pushed"


def _has_pre_push_file(repo: Repo) -> bool:
    return os.access(repo.root / repo.git("rev-parse", "--git-path", "hooks/pre-push", hooks=True), os.X_OK)


def _run_git(
    repo: Repo, login: Credentials | None, command: str, *arguments: str, hooks: bool = False
) -> subprocess.CompletedProcess[str]:
    settings = [] if hooks else list(CONFIG_OVERRIDES)
    variables = repo.git.hook_variables | {"GIT_TERMINAL_PROMPT": "0"} if hooks else repo.git.variables
    environment = get_inherited_environment() | variables
    if login:
        settings.append(f"credential.{login.origin}.helper={_CREDENTIAL_HELPER}")
        environment[_TOKEN_VARIABLE] = login.token
    argv = ["git", *(word for setting in settings for word in ("-c", setting)), command, *arguments]

    try:
        process = subprocess.Popen(
            argv,
            cwd=repo.root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError as error:
        raise OrchestratorError(
            f"cannot run git in {repo.root}: {error.filename} was not found.",
            "install git 2.38 or later, and check that the directory exists.",
        ) from error
    with process:
        try:
            stdout, stderr = process.communicate(timeout=TRANSFER_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise GitError(
                f"`git {command}` failed: timed out after {TRANSFER_TIMEOUT_SECONDS:g} seconds",
                "check the connection to the remote, then try again.",
            ) from None
        finally:
            if process.poll() is None:
                _terminate_process_tree(process)
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


def _terminate_process_tree(process: "subprocess.Popen[str]") -> None:
    """End `process` and its transport helpers. SIGTERM comes first, because git removes its lock files on it."""
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_TERMINATION_TIMEOUT_SECONDS)
    process.kill()
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()


def _format_output(output: str) -> str:
    return " ".join(strip_control_characters(output).split())[-_MAX_ERROR_LENGTH:]


def _check_exit_code(command: str, result: subprocess.CompletedProcess[str]) -> None:
    if result.returncode == 0:
        return
    cause = _format_output(result.stderr or result.stdout) or f"exit code {result.returncode}"
    raise GitError(f"`git {command}` failed: {cause}", "fix that, then try again.")
