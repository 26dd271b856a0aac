"""Detect edits inside a dependency directory that no installer made. The next install would revert them."""

import base64
import csv
import hashlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import DoubtKind, ProofResult
from orchestrator.state.records import format_paths
from orchestrator.system.files import read_bytes, read_text
from orchestrator.workspace.artifacts import NODE_INSTALL_MARKERS, walk_files

_NODE_PACKAGE_PATH = re.compile(r"(.*/node_modules/(?:@[^/]+/)?[^./@][^/]*)(/.*)?")
_NODE_CACHE_PATH = re.compile(r"/node_modules/\.(?!pnpm/)")
_PYTHON_PACKAGE_PATH = re.compile(r".*/site-packages/(?![^/]+\.(dist|egg)-info/|_virtualenv\.)")


def analyze_dependency_edits(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    """Return a doubt if the agent edited an installed Python or Node package."""
    root = change_set.repo.root
    untracked_files = executor.untracked_files
    edited_files = []
    for directory in untracked_files.dependency_directories:
        agent_files = {
            file: status
            for file, status in walk_files(root / directory)
            if untracked_files.agent_turns.is_author_of(status)
        }
        edited_files += _find_python_package_edits(agent_files)
        if Path(directory).name == "node_modules":
            edited_files += _find_node_package_edits(agent_files)
    if not edited_files:
        return ProofResult()
    paths = format_paths([str(file.relative_to(root)) for file in edited_files])
    message = f"An installed dependency was edited, and no commit contains the edit: {paths}."
    return ProofResult.from_doubt(DoubtKind.EDITED_DEPENDENCY, message)


def _find_python_package_edits(agent_files: Collection[Path]) -> list[Path]:
    # An installer lists each file that it writes, with its hash, in the package's RECORD file.
    recorded_hashes: dict[Path, str] = {}
    for record_file in (file for file in agent_files if file.name == "RECORD"):
        rows = csv.reader((read_text(record_file) or "").splitlines())
        recorded_hashes |= {record_file.parent.parent / row[0]: row[1] for row in rows if len(row) > 1}
    package_files = [file for file in agent_files if _PYTHON_PACKAGE_PATH.match(str(file))]
    return [file for file in package_files if recorded_hashes.get(file) != _compute_record_hash(file)]


def _compute_record_hash(file: Path) -> str:
    sha256 = hashlib.sha256(read_bytes(file) or b"").digest()
    return "sha256=" + base64.urlsafe_b64encode(sha256).decode().rstrip("=")


def _find_node_package_edits(agent_files: Mapping[Path, os.stat_result]) -> list[Path]:
    # An installer writes all of a package, including its package.json, and then writes an install marker.
    marker_times = [status.st_mtime for file, status in agent_files.items() if file.name in NODE_INSTALL_MARKERS]
    install_time = max(marker_times, default=0.0)

    def is_manual_edit(file: Path) -> bool:
        package_match = _NODE_PACKAGE_PATH.fullmatch(str(file))
        if package_match is None or _NODE_CACHE_PATH.search(str(file)):
            return False
        is_full_package = file.is_symlink() or Path(package_match[1], "package.json") in agent_files
        return not is_full_package or agent_files[file].st_mtime > install_time

    return list(filter(is_manual_edit, agent_files))
