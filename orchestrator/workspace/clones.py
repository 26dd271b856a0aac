"""Create clones that borrow the objects of a local repository, and find the submodules that need one."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.system.git.checkout_conflicts import SUBMODULE_MODE
from orchestrator.system.git.command import Git
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import list_tree_entries


def create_shared_clone(source: Repo, root: Path) -> None:
    """Make `root` a clone that reads the objects of `source` and cannot push. No file is checked out."""
    root.mkdir(parents=True, exist_ok=True)
    options = ("--quiet", "--shared", "--no-checkout", "--template=", "-c", f"remote.origin.pushurl={os.devnull}")
    with TemporaryDirectory(dir=root) as directory:  # `git clone` rejects a directory that has files.
        Git(root)("-c", "protocol.file.allow=always", "clone", *options, "--", str(source.git_dir), directory)
        Path(directory, ".git").rename(root / ".git")
    # Git ignores `--shared` if the source is shallow.
    alternates_file = root / ".git" / "objects" / "info" / "alternates"
    alternates_file.parent.mkdir(exist_ok=True)
    alternates_file.write_bytes(os.fsencode(source.common_dir / "objects") + b"\n")


def list_submodule_commits(repo: Repo, tree: str) -> dict[str, str]:
    """Map the path of each submodule in `tree` to the commit that `tree` records for it."""
    entries = list_tree_entries(repo, tree)
    return {path: entry.split()[2] for path, entry in entries.items() if entry.startswith(SUBMODULE_MODE)}


def list_submodule_ignored_entries(root: Path, path: str) -> Iterator[str]:
    """Yield what the submodule at `path` and its own submodules ignore, relative to `root`."""
    if not (root / path / ".git").exists():
        return
    git = Git(root / path)
    for line in git.list_paths("status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignored=matching"):
        if line.startswith("!! "):
            yield f"{path}/{line[3:].rstrip('/')}"
    for line in git.list_paths("ls-files", "--stage"):
        if line.startswith(SUBMODULE_MODE):
            submodule_path = line.partition("\t")[2]
            yield from list_submodule_ignored_entries(root, f"{path}/{submodule_path}")
