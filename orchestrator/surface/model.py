"""The data model that every specification format is converted to.

Overlay digests cover the fields of Operation, Argument and SecurityScheme. See `_STORED_NAMES` in `overlay.py` before
renaming, adding or reordering one.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Schema = dict[str, Any]
Effect = Literal["read", "write", "destructive"]

FORM_MEDIA_TYPE = "application/x-www-form-urlencoded"
MULTIPART_MEDIA_TYPE = "multipart/form-data"


@dataclass(frozen=True)
class Argument:
    """One input of an operation, with the rules for serializing it."""

    name: str  # The name in the tool's input schema.
    wire_name: str  # The name in the request to the API.
    location: str  # "path", "query", "header", "cookie", "field" (of the body) or "body" (the entire body).
    schema: Schema
    required: bool = False
    description: str = ""
    style: str = "form"
    explode: bool = True
    allow_reserved: bool = False  # Whether reserved characters such as `/` and `:` are sent unescaped in a query.
    content_type: str = ""  # The media type of a form field that has no explicit style.
    is_file: bool = False
    parts: tuple["Argument", ...] = ()  # If `location` is "body": the fields that the spec describes.
    is_credential: bool = False  # A credential comes from the environment, and is never shown to the model.
    in_optional_body: bool = False  # If true, `required` applies only when another field of the body is sent.


@dataclass(frozen=True)
class SecurityScheme:
    """The location of a credential in a request."""

    name: str
    location: str  # "bearer", "basic", "header", "query" or "cookie".
    wire_name: str = "Authorization"


@dataclass(frozen=True)
class Operation:
    """One HTTP endpoint or SOAP operation."""

    id: str
    method: str  # An HTTP method, or "SOAP".
    path: str  # For SOAP, the name of the binding.
    summary: str = ""
    description: str = ""
    effect: Effect = "write"
    deprecated: bool = False
    arguments: tuple[Argument, ...] = ()
    definitions: Mapping[str, Schema] = field(default_factory=dict)  # The targets of the `$ref`s in `arguments`.
    media_type: str = "application/json"
    requires_body: bool = False
    accepts: tuple[str, ...] = ()  # The media types of the success responses.
    servers: tuple[str, ...] = ()  # Overrides of the API's default servers: a path alone, if the host is the same.
    security: tuple[tuple[SecurityScheme, ...], ...] = ()  # Alternatives, each of which needs all of its schemes.
    has_response_schema: bool = False
    list_item_fields: tuple[str, ...] = ()  # If the response is a list of objects: the keys of those objects.
    problem: str = ""  # The reason why the operation cannot be a tool, if any.

    @property
    def visible_arguments(self) -> list[Argument]:
        return [argument for argument in self.arguments if not argument.is_credential]


@dataclass(frozen=True)
class Spec:
    """A parsed API specification."""

    file: Path
    operations: tuple[Operation, ...]
    file_digests: Mapping[str, str]  # For `file` and each file that it references, by path relative to its directory.

    @property
    def service_name(self) -> str:
        """The file's stem, normalized for use as a URI scheme and as the prefix of an environment variable."""
        name = "-".join(re.findall(r"[a-z0-9]+", self.file.stem.lower()))
        return name if name[:1].isalpha() else f"api-{name}".rstrip("-")


def is_json(media_type: str) -> bool:
    """Return whether `media_type` denotes a single JSON value, as opposed to a stream such as NDJSON."""
    return "json" in media_type and not re.search(r"ndjson|jsonl\b|jsonlines|json-seq", media_type)


def split_words(text: str) -> list[str]:
    """Split `text`, which may be camelCase, snake_case or prose, into lowercase words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", text)]
