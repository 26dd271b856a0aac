"""The private git repository that an agent sees in an isolated checkout.

An isolated checkout has two git directories. The orchestrator uses a linked worktree of the user's repository, so the
loop's branch and commits are the user's. The `.git` inside the checkout, which the agent's git commands find, is a
disposable copy: it has its own refs, stash, config and index, and only reads the user's objects. Nothing that an agent
does to it reaches the user's repository, or affects the orchestrator's own git commands.

The copy is rebuilt before each turn, so that it shows the loop's latest commit.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.ratchet.hooks.agent_hooks import SCRIPT_PATH
from orchestrator.ratchet.hooks.hook_socket import SOCKET_LINK_PATH
from orchestrator.system.files import is_real_directory, remove_tree, write_atomic
from orchestrator.system.git.repo import Repo

# git-crypt and transcrypt keep their keys in these subdirectories of a git directory.
FILTER_KEY_DIRECTORIES = ("git-crypt", "crypt")
# These keys would connect the copy to a remote, run the user's hooks, or describe the layout of the original.
_OMITTED_CONFIG_PREFIXES = (
    *("remote.", "branch.", "url.", "http.", "credential.", "hook.", "include.", "includeif.", "extensions."),
    *("core.hookspath", "core.worktree", "core.bare", "core.repositoryformatversion", "core.fsmonitor"),
    "core.logallrefupdates",
)
_SHA256_LENGTH = 64


def copy_filter_keys(source_directories: list[Path], git_directory: Path) -> None:
    """Copy the keys of encryption filters into `git_directory`, from the first of `source_directories` with each."""
    for name in FILTER_KEY_DIRECTORIES:
        if source := next((path / name for path in source_directories if (path / name).is_dir()), None):
            shutil.copytree(source, git_directory / name, dirs_exist_ok=True)


def create_template(repo: Repo) -> None:
    """Record the user's refs and settings as they are now, for every later copy in the checkout `repo`."""
    template = _get_template_directory(repo)
    for directory in ("refs", "objects/info", "info"):
        (template / directory).mkdir(parents=True, exist_ok=True)
    (template / "config").write_bytes(os.fsencode(_render_config(repo)))
    refs = repo.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags")
    (template / "packed-refs").write_bytes(os.fsencode(refs + "\n"))
    for source_directory, name in (
        (repo.common_dir, "shallow"),
        (repo.common_dir, "info/exclude"),
        (repo.common_dir, "info/attributes"),
        (repo.git_dir, "info/sparse-checkout"),
    ):
        with suppress(FileNotFoundError):
            shutil.copyfile(source_directory / name, template / name)
    copy_filter_keys([repo.git_dir], template)


def rebuild_agent_repository(repo: Repo) -> None:
    """Replace the agent's repository with a copy that matches the HEAD and index of `repo`, if it is isolated."""
    if not repo.is_isolated:
        return
    git_directory = repo.root / ".git"
    _clear_directory(git_directory)
    shutil.copytree(_get_template_directory(repo), git_directory, dirs_exist_ok=True)
    (git_directory / "objects/info/alternates").write_bytes(os.fsencode(f"{repo.common_dir / 'objects'}\n"))
    for index_file in (repo.git_dir / "index", *repo.git_dir.glob("sharedindex.*")):
        shutil.copy2(index_file, git_directory)  # Git compares the index's mtime with those of the files.

    # The branch is a packed ref, so that any loose ref shows that somebody has used this copy.
    branch_ref = f"refs/heads/orchestrator/{_get_checkout_name(repo)}"
    packed_refs = [
        line
        for line in (git_directory / "packed-refs").read_bytes().splitlines()
        if line and not line.endswith((os.fsencode(f" {branch_ref}"), b" refs/heads/orchestrator"))
    ]
    packed_refs.append(os.fsencode(f"{repo.get_head()} {branch_ref}"))
    (git_directory / "packed-refs").write_bytes(b"\n".join(packed_refs) + b"\n")
    write_atomic(git_directory / "HEAD", f"ref: {branch_ref}\n")

    # The pre-write hook looks for these two in the git directory that it finds.
    (git_directory / SOCKET_LINK_PATH).parent.mkdir()
    (git_directory / SOCKET_LINK_PATH).symlink_to(repo.git_dir / SOCKET_LINK_PATH)
    (git_directory / SCRIPT_PATH).parent.mkdir(exist_ok=True)
    (git_directory / SCRIPT_PATH).symlink_to(repo.common_dir / SCRIPT_PATH)


def import_user_commits(repo: Repo, *, can_advance: bool) -> str | None:
    """Rescue the commits and the stash that were made inside the idle checkout `repo`, then rebuild its repository.

    With `can_advance`, commits on top of the loop's branch become part of it. All others are kept under a prefix of
    refs, which is returned. The result is None if there are no others.
    """
    git_directory = repo.root / ".git"
    loose_refs = [path for path in (git_directory / "refs").rglob("*") if path.is_file()]
    if not repo.is_isolated or not (loose_refs or (git_directory / "logs").exists()):
        return None
    prefix = f"refs/orchestrator/{_get_checkout_name(repo)}/checkout-{int(time.time())}/"
    names = [str(path.relative_to(git_directory)) for path in loose_refs if path.suffix != ".lock"]
    refspecs = [f"+{name}:{prefix}{name.removeprefix('refs/')}" for name in names]
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    repo.git(
        "-c", "protocol.file.allow=always", "fetch", *options, str(git_directory), f"+HEAD:{prefix}head", *refspecs
    )
    if can_advance and repo.is_ancestor("HEAD", f"{prefix}head"):
        repo.git("reset", "--quiet", "--mixed", f"{prefix}head")
    for ref in repo.git.list_refs("--merged=HEAD", prefix):
        repo.git("update-ref", "-d", ref)
    rebuild_agent_repository(repo)
    return prefix if repo.git.list_refs(prefix) else None


def _get_template_directory(repo: Repo) -> Path:
    return repo.private_directory / "agent-repository"


def _get_checkout_name(repo: Repo) -> str:
    return repo.root.name.partition("~")[0]


def _clear_directory(directory: Path) -> None:
    """Make `directory` an empty directory. It is kept if possible: git prunes a worktree whose `.git` is missing."""
    if not is_real_directory(directory):
        directory.unlink(missing_ok=True)
        directory.mkdir()
    for entry in directory.iterdir():
        if is_real_directory(entry):
            remove_tree(entry)
        else:
            entry.unlink()


def _render_config(repo: Repo) -> str:
    """Return a config file with the user's repository-level settings, such as their identity and filters."""
    lines = ["[core]", "repositoryformatversion = 1"]
    if len(repo.get_head() or "") == _SHA256_LENGTH:
        lines += ["[extensions]", "objectformat = sha256"]
    fields = repo.git.list_paths("config", "--list", "--show-scope", "--includes")
    for scope, entry in zip(fields[::2], fields[1::2], strict=True):
        key, separator, value = entry.partition("\n")
        if scope not in ("local", "worktree") or key.startswith(_OMITTED_CONFIG_PREFIXES):
            continue
        section, _, remainder = key.partition(".")
        subsection, _, name = remainder.rpartition(".")
        lines.append(f"[{section} {_quote_config_text(subsection)}]" if subsection else f"[{section}]")
        lines.append(f"{name} = {_quote_config_text(value)}" if separator else name)
    return "\n".join(lines) + "\n"


def _quote_config_text(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
