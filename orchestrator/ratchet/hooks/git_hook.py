"""Installation and removal of the git pre-commit hook, which chains to any existing hook."""

import re
import shlex
import sys
from pathlib import Path

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text, write_atomic
from orchestrator.system.git.command import Git
from orchestrator.system.git.repo import Repo, find_worktree_root
from orchestrator.system.resources import get_data_directory

_SIGNATURE = "# Installed by `orchestrator hooks install`."
_BACKUP_SUFFIX = ".before-orchestrator"
_HOOK_COMMAND = "orchestrator hooks pre-commit"


def write_hook_script(name: str, target: Path) -> Path:
    """Write the bundled hook script `name` to `target`, with this interpreter's path filled in."""
    script = (get_data_directory("hooks") / name).read_text(encoding="utf-8")
    write_atomic(target, script.replace("@PYTHON@", shlex.quote(sys.executable)))
    target.chmod(0o755)
    return target


def get_hook_path(repo: Repo) -> Path:
    """Return the path of the pre-commit hook that git runs in `repo`."""
    # `rev-parse --git-path hooks` would return the override with which the git wrapper disables hooks.
    configured_path = repo.git.try_run("config", "--type=path", "core.hooksPath", hooks=True)
    directory = repo.root / configured_path if configured_path else repo.common_dir / "hooks"
    return directory / "pre-commit"


def is_managed_hook(file: Path) -> bool:
    """Return whether `orchestrator hooks install` wrote `file`."""
    return _SIGNATURE in (read_text(file) or "")


def is_installed(repo: Repo) -> bool:
    """Return whether a commit in `repo` runs the ratchet, directly or through the pre-commit framework."""
    hook = get_hook_path(repo)
    framework_config = read_text(repo.root / ".pre-commit-config.yaml") or ""
    if "orchestrator" in framework_config and hook.exists():
        return True
    return _has_ratchet_command(hook) or is_managed_hook(hook.with_suffix(".legacy"))


def install_git_hook(repo: Repo, *, shared: bool = False) -> Path:
    """Install the pre-commit hook and return its path. `shared` allows a hooks directory outside `repo`."""
    hook = get_hook_path(repo)
    if _is_tracked(hook):
        if _has_ratchet_command(hook):
            return hook
        raise OrchestratorError(
            f"{hook} is tracked by git, so it was not modified.",
            f"add the line `{_HOOK_COMMAND} || exit` to it, and run this again.",
        )
    directory = hook.parent.resolve()
    is_in_repository = any(directory.is_relative_to(root.resolve()) for root in (repo.root, repo.common_dir))
    if not shared and not is_in_repository:
        raise OrchestratorError(
            f"core.hooksPath names {hook.parent}, which is outside this repository and may be shared.",
            "add `--shared` to install there. The hook does nothing in a repository with no active loop.",
        )
    if (hook.exists() or hook.is_symlink()) and not is_managed_hook(hook):
        backup = hook.with_suffix(_BACKUP_SUFFIX)
        if backup.exists() and read_text(backup) != read_text(hook):
            raise OrchestratorError(
                f"{hook} was replaced after `hooks install` moved the previous hook to {backup.name}.",
                f"merge both scripts into {hook.name}, delete {backup.name}, and run this again.",
            )
        hook.replace(backup)
    return write_hook_script("pre-commit", hook)


def uninstall_git_hook(repo: Repo) -> list[Path]:
    """Remove the managed hook, restore the hook that it replaced, and return the removed files."""
    hook = get_hook_path(repo)
    # The pre-commit framework renames an existing hook to `pre-commit.legacy`.
    managed_hooks = [file for file in (hook, hook.with_suffix(".legacy")) if is_managed_hook(file)]
    for file in managed_hooks:
        file.unlink()
    backup = hook.with_suffix(_BACKUP_SUFFIX)
    if not hook.exists() and (backup.exists() or backup.is_symlink()):
        backup.replace(hook)
    return managed_hooks


def _has_ratchet_command(hook: Path) -> bool:
    return re.search(rf"(?m)^[^#\n]*{_HOOK_COMMAND}", read_text(hook) or "") is not None


def _is_tracked(hook: Path) -> bool:
    """Return whether git tracks `hook`. Its directory may be a symlink, or in a submodule or another repository."""
    file = hook.parent.resolve() / hook.name
    root = find_worktree_root(file.parent)
    if not (root / ".git").exists():
        return False
    return bool(Git(root).try_run("ls-files", "--", str(file.relative_to(root))))
