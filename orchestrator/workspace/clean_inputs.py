"""Select what a clean checkout gets besides its git tree, and report what is still out of date there."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.state.layout import is_managed_path
from orchestrator.state.records import format_paths
from orchestrator.system.git.repo import Repo
from orchestrator.workspace import build_outputs
from orchestrator.workspace.inventory import UntrackedFiles
from orchestrator.workspace.packages import node, python
from orchestrator.workspace.packages.model import PackageContext


def select_clean_inputs(
    repo: Repo, untracked_files: UntrackedFiles, base_tree: str, head_tree: str, commands: Sequence[str]
) -> UntrackedFiles:
    """Remove from `untracked_files` what the change from `base_tree` to `head_tree` makes stale.

    `commands` are the check, which determines the Python environment.
    """
    changed_paths = frozenset(
        path for path in repo.list_changed_paths(base_tree, head_tree) if not is_managed_path(path)
    )
    detector = build_outputs.StaleOutputDetector(repo.root, changed_paths)
    configured_paths = build_outputs.find_configured_files(untracked_files.user_files)
    stale_paths = {
        path for path in untracked_files.user_files if detector.is_stale(path, is_configured=path in configured_paths)
    }
    # A binary in a configured directory contains the original's absolute paths, which cannot be rewritten.
    stale_paths |= {path for path in configured_paths if build_outputs.is_compiled_file(repo.root / path)}
    omitted_paths = stale_paths.union(untracked_files.build_outputs, untracked_files.agent_files) - configured_paths
    extensions = build_outputs.list_extensions_to_rebuild(sorted(omitted_paths), changed_paths)

    context = PackageContext(repo, base_tree, head_tree, changed_paths, tuple(commands), untracked_files)
    undeclared_packages = (*node.find_undeclared_packages(context), *python.find_undeclared_packages(context))
    mismatches = _find_mismatches(context, repo.root)
    excluded_paths = stale_paths | configured_paths
    return replace(
        untracked_files,
        user_files=tuple(path for path in untracked_files.user_files if path not in excluded_paths),
        build_configuration=tuple(sorted(configured_paths - stale_paths)),
        stale_outputs=tuple(sorted(stale_paths)),
        undeclared_packages=undeclared_packages,
        needs_setup=bool(omitted_paths or undeclared_packages or mismatches),
        describe_stale_inputs=partial(_describe_stale_inputs, context, extensions, bool(mismatches)),
    )


def _describe_stale_inputs(
    context: PackageContext, extensions: Sequence[str], has_mismatches: bool, root: Path
) -> tuple[str, ...]:
    """Describe what is out of date in the checkout `root`, after the setup command and the check."""
    messages = []
    if missing_paths := [path for path in extensions if not os.path.lexists(root / path)]:
        messages.append(
            f"Compiled source changed, and the check does not rebuild {format_paths(missing_paths)}. "
            "Build it in the check or with `--setup`."
        )
    if has_mismatches and (mismatches := _find_mismatches(context, root)):
        messages.append(
            f"The installed packages do not match the change: {'; '.join(mismatches[:3])}. "
            "Install them in the check or with `--setup`."
        )
    return tuple(messages)


def _find_mismatches(context: PackageContext, root: Path) -> list[str]:
    return list(dict.fromkeys((*node.find_mismatches(context, root), *python.find_mismatches(context, root))))
