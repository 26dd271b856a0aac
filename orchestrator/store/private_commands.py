"""Store the commands that must not be committed outside the repository. A definition holds only their digests."""

import hashlib
import shutil
from pathlib import Path

from orchestrator.config.settings import Settings, format_flag
from orchestrator.state.definition import LoopDefinition
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_bytes, write_atomic
from orchestrator.system.git.repo import Repo
from orchestrator.system.state_home import get_state_directory

SETTING_KEYS = ("hidden_check", "notify")


def compute_digest(command: str) -> str:
    return hashlib.sha256(command.encode(errors="replace")).hexdigest()


def save_commands(repo: Repo, *sources: Settings) -> None:
    """Save each private command in `sources` under its digest."""
    for settings in sources:
        for key in SETTING_KEYS:
            if command := getattr(settings, key):
                write_atomic(_ensure_private_directory(repo) / compute_digest(command), command)


def load_command(repo: Repo, definition: LoopDefinition, key: str) -> str:
    """Load the command whose digest `definition` has under `key`. Raise OrchestratorError if this clone lacks it."""
    expected_digest = getattr(definition, key)
    content = read_bytes(_ensure_private_directory(repo) / Path(expected_digest).name) or b""
    command = content.decode(errors="replace")
    if compute_digest(command) != expected_digest:
        flag = format_flag(key)
        raise OrchestratorError(
            f'the loop "{definition.id}" was armed with {flag}, whose text this clone does not have.',
            f"give the same command again: `orchestrator resume {definition.id} {flag} CMD`.",
        )
    return command


def ensure_log_directory(repo: Repo, loop_id: str) -> Path:
    """Create and return the directory for the output of the hidden check of `loop_id`."""
    directory = _ensure_private_directory(repo) / "logs" / f"{loop_id}-{repo.checkout_key}"
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _ensure_private_directory(repo: Repo) -> Path:
    directory = get_state_directory(repo, "private")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    _migrate_legacy_files(repo.common_dir / "orchestrator", directory)
    return directory


def _migrate_legacy_files(legacy_directory: Path, private_directory: Path) -> None:
    """Move the commands and logs that release 0.1.0 stored in the git directory, where an agent can read them."""
    if not (legacy_directory / "private").is_dir():
        return
    destinations = {path: private_directory / path.name for path in legacy_directory.glob("private/*")}
    for path in legacy_directory.glob("logs/*/*-hidden-check.log"):
        destinations[path] = private_directory / path.relative_to(legacy_directory)
    for path, destination in destinations.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, destination)
    shutil.rmtree(legacy_directory / "private", ignore_errors=True)
