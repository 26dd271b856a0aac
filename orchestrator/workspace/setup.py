"""Prepare a new worktree: copy the `--carry` files, run `--setup`, and verify that the check tests this worktree."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from orchestrator.checks.file_categories import find_tree_entry_points
from orchestrator.state.definition import LoopDefinition
from orchestrator.store.events import Listener, Notice
from orchestrator.store.redaction import create_masker
from orchestrator.system import globs
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.command import join_with_nul
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.sandbox.denials import find_denied_write
from orchestrator.system.process.supervisor import Command, Supervisor
from orchestrator.system.relocation import Relocation
from orchestrator.system.text import to_single_line
from orchestrator.workspace.file_copier import FileCopier
from orchestrator.workspace.unsaved_work import track_generated_files

PROBE_TIMEOUT_SECONDS = 30.0
_MAX_PROBED_MODULES = 2000
# Imports are redirected to the worktree through PYTHONPATH. Overwriting it, or `python -I` or `-E`, defeats that.
_PYTHONPATH_OVERWRITE = re.compile(r"\bPYTHONPATH=(?!\S*PYTHONPATH)\S*")
_PYTHON_COMMAND = re.compile(r"(?P<directory>[\w./-]*/)?(?:python[\d.]*(?P<isolated> +-\w*[IE])?|pytest)\b")
_PROBE_SCRIPT = """import importlib.util, sys
for name in sys.argv[1:]:
    print(getattr(importlib.util.find_spec(name), "origin", None))"""


def copy_carried_files(worktree: Repo, patterns: Sequence[str], emit: Listener) -> None:
    """Copy the files that match `patterns` from the user's checkout into `worktree`, overwriting nothing.

    Only files that `worktree` ignores are copied, so that no commit can include them.
    """
    patterns = [pattern[1:] if pattern.startswith("./") else pattern for pattern in patterns]
    with Repo.discover(worktree.origin_root) as origin:
        exclude_options = (f"--exclude={pattern}" for pattern in patterns)
        matching_paths = origin.git.list_paths("ls-files", "--others", "--ignored", *exclude_options)
    env = {"GIT_LITERAL_PATHSPECS": "0"}  # `git check-ignore` rejects literal pathspecs.
    output = worktree.git("check-ignore", "-z", "--stdin", stdin=join_with_nul(matching_paths), env=env, codes=(0, 1))
    ignored_paths = [path for path in output.split("\0") if path and not path.endswith("/")]
    for pattern in patterns:
        if not pattern.startswith("!") and not any(globs.matches_any(path, [pattern]) for path in ignored_paths):
            emit(Notice(f"Nothing is carried for `{pattern}`: it matches no file that git ignores."))
    missing_paths = [path for path in ignored_paths if not os.path.lexists(worktree.root / path)]
    if not missing_paths:
        return
    with track_generated_files(worktree):
        FileCopier(worktree.origin_root, Relocation(worktree.root, worktree.source_roots)).copy_files(missing_paths)


def run_setup_command(worktree: Repo, definition: LoopDefinition, supervisor: Supervisor, emit: Listener) -> None:
    """Run `definition.setup`, unless it has already succeeded in `worktree`."""
    success_marker = worktree.private_directory / "set-up"
    if definition.setup is None or success_marker.exists():
        return
    emit(Notice(f"Setting up {worktree.root}: {definition.setup}"))
    secrets = create_masker(worktree, definition.secrets)
    supervisor.redact_log = secrets.redact_secrets
    log_path = (
        worktree.get_log_directory(definition.id) / "setup.log"
    )  # Outlives the worktree, which a failure removes.
    command_line = secrets.unmask_text(definition.setup)
    with track_generated_files(worktree):
        result = supervisor.run_command(
            Command(command_line, worktree.root, definition.timeout, log=log_path, merge_stderr=True)
        )
    if result.exit_code != 0:
        output_tail = to_single_line(secrets.sanitize_text(result.stdout)[-300:], 300)
        hint = f"its output is in {log_path}. Fix it, then run the same command again."
        if definition.sandbox and (denied_write := find_denied_write(result.stdout, worktree.root)):
            hint = f"{denied_write.message}: {denied_write.hint}"
        elif definition.sandbox:
            hint += " It ran in the sandbox, which hides your credentials; `--no-sandbox` disables that."
        raise OrchestratorError(f"the set-up command {result.description}: {output_tail}", hint)
    success_marker.touch()


def require_worktree_imports(
    worktree: Repo, commands: Sequence[str], supervisor: Supervisor, relocation: Relocation
) -> None:
    """Raise OrchestratorError if the check `commands` would load the project from the user's checkout."""
    for file in _locate_python_modules(worktree, commands, supervisor, relocation):
        if any(map(file.is_relative_to, worktree.source_roots)) and "site-packages" not in file.parts:
            raise OrchestratorError(
                f"the check would test {file}, in your main checkout, and not the work tree: "
                "the project is installed from there, and the check sets its own PYTHONPATH or runs Python isolated.",
                "let the check add to `$PYTHONPATH`, or install the project in the work tree with `--setup`.",
            )
    for link in _list_linked_node_packages(worktree.root):
        target = link.resolve()
        relative_paths = [target.relative_to(root) for root in worktree.source_roots if target.is_relative_to(root)]
        if relative_paths and "node_modules" not in relative_paths[0].parts:
            raise OrchestratorError(
                f"the check would test {target}, in your main checkout, because {link} links to it.",
                'give the work tree an install of its own, as with `--setup "npm ci"`.',
            )


def _locate_python_modules(
    worktree: Repo, commands: Sequence[str], supervisor: Supervisor, relocation: Relocation
) -> Iterator[Path]:
    """Yield the files from which Python, started as `commands` start it, would import the project's modules."""
    script_text = find_tree_entry_points(worktree, "HEAD", commands).text
    python_match = _PYTHON_COMMAND.search(script_text)
    pythonpath_match = _PYTHONPATH_OVERWRITE.search(script_text)
    if python_match is None or not (pythonpath_match or python_match["isolated"]):
        return
    files = [PurePosixPath(path) for path in worktree.git.list_paths("ls-files") if path.endswith(".py")]
    names = {name for file in files for name in file.with_suffix("").parts[:4] if name.isidentifier()}
    module_names = sorted(name for name in names if not name.startswith("__"))[:_MAX_PROBED_MODULES]

    interpreter = python_match[0]
    if "python" not in interpreter.rpartition("/")[2]:
        interpreter = f"{python_match['directory'] or ''}python"
    assignment = pythonpath_match[0] if pythonpath_match else ""
    command_line = f"{assignment} {interpreter} {shlex.join(['-c', _PROBE_SCRIPT, *module_names])}"
    result = supervisor.run_command(
        Command(relocation.translate_paths(command_line), worktree.root, PROBE_TIMEOUT_SECONDS)
    )
    yield from (Path(origin).resolve() for origin in result.stdout.splitlines() if origin.startswith("/"))


def _list_linked_node_packages(root: Path) -> list[Path]:
    packages = [*root.glob("node_modules/*"), *root.glob("node_modules/@*/*")]
    return [package for package in packages if package.is_symlink()]
