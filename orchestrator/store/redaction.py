"""Redaction of what is committed or pushed: secrets, control characters and this machine's paths."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_origin

from orchestrator.state import codec
from orchestrator.state.records import Record
from orchestrator.store.dotenv_files import read_dotenv_variables
from orchestrator.system.git.repo import Repo
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import map_strings

_ROOT_PLACEHOLDER, _HOME_PLACEHOLDER = "${ORCHESTRATOR_ROOT}", "${ORCHESTRATOR_HOME}"
# The fields that code reads back, as commands, identifiers, hashes or paths. Every other field is redacted.
VERBATIM_FIELDS = frozenset(
    (
        *("definition", "annotations", "time", "stop_rule", "unreported_usage_keys", "doubt_kinds", "approved"),
        *("fingerprint", "base_tree", "head_tree", "merge_base", "user_changes_commit", "backup_refs"),
        *("rewrites", "proposals", "conflicts", "user_guarded_paths", "uncommitted_test_paths"),
        *("encoded_tests", "encoded_failing_tests"),
    )
)


def create_masker(
    repo: Repo, secret_names: Iterable[str] = (), extra_variables: Mapping[str, str] | None = None
) -> SecretMasker:
    """Return a masker for this process's environment, `extra_variables` and the `.env` files of `repo`."""
    return SecretMasker(os.environ, secret_names, extra_variables, read_dotenv_variables(repo))


def redact_text(text: str, repo: Repo, secrets: SecretMasker) -> str:
    """Return `text` as it may leave this machine: without `secrets`, control characters and the paths of `repo`."""
    return redact_paths(secrets.sanitize_text(text), repo)


def redact_record(record: Record, repo: Repo, secrets: SecretMasker) -> Record:
    """Apply `redact_text` to every text field of `record`, at any depth."""

    def redact_value(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(redact_value, value))
        if is_dataclass(value):
            return redact_fields(value)
        return redact_text(value, repo, secrets) if type(value) is str and value else value

    def redact_fields(instance: Any) -> Any:
        names = [
            field.name
            for field in codec.get_stored_fields(instance.__class__).values()
            if field.name not in VERBATIM_FIELDS and get_origin(field.annotation) is not Literal
        ]
        return replace(instance, **{name: redact_value(getattr(instance, name)) for name in names})

    redacted_record: Record = redact_fields(record)
    return redacted_record


def redact_paths(text: str, repo: Repo) -> str:
    """Replace the repository, home and state directories in `text` with `.`, `~` and `$XDG_STATE_HOME`."""
    if "/" not in text:
        return text
    for root in sorted({repo.root, repo.origin_root, repo.common_dir.parent}, key=lambda path: -len(path.parts)):
        text = _replace_directory(text, root, ".")
    text = _replace_directory(text, Path.home(), "~")
    return _replace_directory(text, Path(os.environ.get("XDG_STATE_HOME", "")), "$XDG_STATE_HOME")


def redact_paths_in_data(data: Any, repo: Repo) -> Any:
    """Apply `redact_paths` to every string in the JSON value `data`."""
    return map_strings(partial(redact_paths, repo=repo), data)


def insert_placeholders(data: Any, repo: Repo) -> Any:
    """Replace the repository and home directories in `data` with placeholders that `expand_placeholders` reverses.

    This is for commands, in which `.` or `~` could have another meaning.
    """
    data = map_strings(lambda text: _replace_directory(text, repo.root, _ROOT_PLACEHOLDER), data)
    return map_strings(lambda text: _replace_directory(text, Path.home(), _HOME_PLACEHOLDER), data)


def expand_placeholders(data: Any, repo: Repo) -> Any:
    """Replace the placeholders in `data` with this machine's directories."""
    return map_strings(
        lambda text: text.replace(_ROOT_PLACEHOLDER, str(repo.root)).replace(_HOME_PLACEHOLDER, str(Path.home())), data
    )


def _replace_directory(text: str, directory: Path, replacement: str) -> str:
    if len(directory.parts) < 2 or str(directory) not in text:
        return text
    return re.sub(rf"(?<![\w.-]){re.escape(str(directory))}(?![\w-]|\.\w)", replacement, text)
