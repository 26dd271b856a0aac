"""The overlay: the user's decisions about a spec. It applies only while the reviewed files are unchanged."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from orchestrator.checks.findings import compute_fingerprint
from orchestrator.config.schema import FormatVersion, StrictModel, validate_document
from orchestrator.config.yaml_file import YamlDocument
from orchestrator.state.layout import OVERRIDES_DIRECTORY
from orchestrator.surface.model import Effect, Spec
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text
from orchestrator.system.text import make_slug

# Stored digests cover the class and field names of an operation. This maps each renamed one to its stored name.
_STORED_NAMES = {
    "SecurityScheme": "Scheme",
    "wire_name": "wire",
    "location": "place",
    "requires_body": "needs_body",
    "list_item_fields": "listed_fields",
}


class Overlay(StrictModel):
    """The content of an overlay file. Field names are stored keys."""

    format: FormatVersion = 1
    files: dict[str, str] = Field(default={})  # The digest of each reviewed file, by path.
    operations: dict[str, str] = Field(default={})  # The digest of each operation by id, for reporting changes.
    # Each approved change by decision id. It is stored because a newer planner may propose a different change.
    accepted: dict[str, dict[str, Any]] = Field(default={})
    rejected: tuple[str, ...] = ()
    effects: dict[str, Effect] = Field(default={})  # Overrides, by operation id.
    enabled: tuple[str, ...] = ()  # The ids of the write operations that may be served.
    disabled: tuple[str, ...] = ()  # The ids of the operations that may not be served, even if they only read.

    @classmethod
    def create_empty(cls, spec: Spec) -> "Overlay":
        """Return an overlay for the current files of `spec` that contains no decisions."""
        return cls(files=dict(spec.file_digests), operations=_hash_operations(spec))

    @property
    def text(self) -> str:
        """The content of the file. An empty `disabled` is omitted, so that the first release can still read it."""
        excluded_fields = None if self.disabled else {"disabled"}
        return json.dumps(self.model_dump(exclude=excluded_fields), indent=1, sort_keys=True) + "\n"


def get_overlay_path(root: Path, spec_file: Path) -> str:
    """Return the path, relative to `root`, of the overlay for `spec_file`."""
    spec_file = spec_file.resolve()
    root = root.resolve()
    name = str(spec_file.relative_to(root)) if spec_file.is_relative_to(root) else spec_file.name
    return f"{OVERRIDES_DIRECTORY}/surfaces/{make_slug(name, 120)}.json"


def load_overlay(root: Path, spec: Spec) -> tuple[Overlay, list[str]]:
    """Return the overlay that applies to `spec`, and a description of each change since the review.

    If any file of `spec` has changed, the stored overlay is invalid and the returned overlay is empty.
    """
    path = get_overlay_path(root, spec.file)
    text = read_text(root / path)
    if text is None:
        return Overlay.create_empty(spec), []
    try:
        overlay = validate_document(Overlay, YamlDocument(path, json.loads(text)))
    except ValueError as error:
        raise OrchestratorError(f"{path} is not JSON ({error}).", "restore it from git, or delete it.") from error
    if overlay.files == spec.file_digests:
        return overlay, []
    changes = [
        *_describe_changes("file", overlay.files, dict(spec.file_digests)),
        *_describe_changes("operation", overlay.operations, _hash_operations(spec)),
    ]
    return Overlay.create_empty(spec), changes


def _hash_operations(spec: Spec) -> dict[str, str]:
    return {operation.id: compute_fingerprint([_format_stored_repr(operation)]) for operation in spec.operations}


def _format_stored_repr(value: object) -> str:
    """Return `repr(value)`, with the names of dataclasses and their fields translated by `_STORED_NAMES`."""
    if is_dataclass(value):
        class_name = type(value).__name__
        items = [
            f"{_STORED_NAMES.get(field.name, field.name)}={_format_stored_repr(getattr(value, field.name))}"
            for field in fields(value)
        ]
        return f"{_STORED_NAMES.get(class_name, class_name)}({', '.join(items)})"
    if isinstance(value, tuple):
        trailing_comma = "," if len(value) == 1 else ""
        return f"({', '.join(map(_format_stored_repr, value))}{trailing_comma})"
    return repr(value)


def _describe_changes(label: str, old_digests: dict[str, str], new_digests: dict[str, str]) -> list[str]:
    changes = []
    for name in sorted({*old_digests, *new_digests}):
        if name not in old_digests:
            changes.append(f"the {label} {name} is new")
        elif name not in new_digests:
            changes.append(f"the {label} {name} was removed")
        elif old_digests[name] != new_digests[name]:
            changes.append(f"the {label} {name} changed")
    return changes
