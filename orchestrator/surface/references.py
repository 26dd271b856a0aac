"""Resolution of `$ref`s across the files of a specification, and conversion of its schemas to self-contained ones."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin

from referencing import Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import EMPTY_REGISTRY

from orchestrator.config.yaml_file import infer_scalar_types, parse_yaml
from orchestrator.surface.constraints import extract_constraints
from orchestrator.surface.model import Schema
from orchestrator.surface.spec_directory import SpecDirectory
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text

MAX_YAML_VALUES = 5_000_000
MAX_REFERENCE_CHAIN = 50


class ReferenceResolver:
    """A parsed specification, `document`, together with every file that it references."""

    def __init__(self, spec_file: Path, directory: SpecDirectory) -> None:
        self._directory = directory
        self._registry = EMPTY_REGISTRY
        self._load_errors: dict[str, str] = {}
        self._loaded_uris: list[str] = []
        self.document = self._load_document(spec_file.resolve().as_uri())

    def resolve_node(self, node: Any) -> Any:
        """Follow `$ref`s from `node` and return the target. Raise ValueError for a dangling or circular reference."""
        # These messages become `Operation.problem`, which overlay digests cover, so their wording must not change.
        for _ in range(MAX_REFERENCE_CHAIN):
            if _get_reference(node) is None:
                return node
            try:
                node = self._registry.resolver().lookup(node["$ref"]).contents
            except Unresolvable as error:
                uri, pointer = urldefrag(node["$ref"])
                raise ValueError(self._load_errors.get(uri) or f"the reference #{pointer} leads nowhere") from error
        raise ValueError("its references form a cycle")

    def convert_schema(
        self, node: Any, definitions: dict[str, Schema], read_only: frozenset[str] = frozenset()
    ) -> Schema:
        """Convert `node`, which may be invalid, to JSON Schema 2020-12. Add its referenced schemas to `definitions`.

        The result may accept more values than `node`, but never fewer. `read_only` holds the read-only property names
        of an enclosing composition, which are omitted.
        """
        if not isinstance(node, dict):
            return {}
        reference = _get_reference(node)
        if reference is not None:
            name = self._make_definition_name(reference, read_only)
            if name not in definitions:
                definitions[name] = {}  # This placeholder terminates the conversion of a recursive schema.
                definitions[name] = self.convert_schema(self.resolve_node(node), definitions, read_only)
            return {"$ref": f"#/$defs/{name}"}
        schema = extract_constraints(node)
        read_only |= self._find_read_only_properties(node)
        for key, narrowing_key in (("items", "prefixItems"), ("additionalProperties", "patternProperties")):
            if isinstance(node.get(key), dict) and narrowing_key not in node:
                schema[key] = self.convert_schema(node[key], definitions)
        # `not` is retained only if conversion leaves it unchanged: a looser subschema would reject more values.
        if "not" in node and self.convert_schema(node["not"], definitions) == node["not"]:
            schema["not"] = node["not"]
        for key in ("allOf", "anyOf", "oneOf"):
            if isinstance(node.get(key), list) and node[key]:
                # Published specs use `oneOf` for alternatives that overlap.
                keyword = "anyOf" if key == "oneOf" else key
                schema[keyword] = [self.convert_schema(subschema, definitions, read_only) for subschema in node[key]]
        if isinstance(node.get("properties"), dict):
            schema["properties"] = {
                key: self.convert_schema(subschema, definitions)
                for key, subschema in node["properties"].items()
                if key not in read_only
            }
        if "required" in schema:
            schema["required"] = [key for key in schema["required"] if key not in read_only]
        return schema

    def _find_read_only_properties(self, node: Any) -> set[str]:
        """Return the `readOnly` properties of `node`. The server generates their values, so a request omits them."""
        names = set()
        for schema in self._flatten_all_of(node):
            if not isinstance(schema.get("properties"), dict):
                continue
            for name, property_schema in schema["properties"].items():
                if any(subschema.get("readOnly") for subschema in self._flatten_all_of(property_schema)):
                    names.add(name)
        return names

    def _flatten_all_of(self, node: Any) -> list[dict[str, Any]]:
        """Return `node` and every schema that it includes through `$ref` or `allOf`, transitively."""
        schemas = [node] if isinstance(node, dict) else []
        for schema in schemas:  # The list grows during iteration.
            members = schema["allOf"] if isinstance(schema.get("allOf"), list) else ()
            for candidate in (self.resolve_node(schema), *members):
                if isinstance(candidate, dict) and not any(candidate is visited for visited in schemas):
                    schemas.append(candidate)
        return schemas

    def _make_definition_name(self, reference: str, read_only: frozenset[str]) -> str:
        """Return the `$defs` key for `reference`. It contains no absolute path, because overlay digests cover it."""
        uri, pointer = urldefrag(reference)
        file_number = str(self._loaded_uris.index(uri)) if uri in self._loaded_uris else ""
        return re.sub(r"[^\w.-]", "_", ".".join([file_number + pointer, *sorted(read_only)]))

    def _load_document(self, uri: str) -> Any:
        """Parse the file at `uri`, make its references absolute, and load the files that they name."""
        text = decode_text(self._directory.read_file(uri))
        file_name = uri.rpartition("/")[2]
        self._loaded_uris.append(uri)
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            document = infer_scalar_types(parse_yaml(text, file_name, max_values=MAX_YAML_VALUES).value)
        self._registry = self._registry.with_resource(uri, Specification.OPAQUE.create_resource(document))
        pending_nodes = [document]
        while pending_nodes:
            node = pending_nodes.pop()
            if _get_reference(node) and (isinstance(node.get("required"), list) or "properties" in node):
                # In OpenAPI 3.1, a `$ref` with sibling keywords is equivalent to an `allOf`.
                node["allOf"] = [{"$ref": node.pop("$ref")}, *node.get("allOf", ())]
            reference = _get_reference(node)
            if reference is not None:
                node["$ref"] = uri + reference if reference.startswith("#") else urljoin(uri, reference)
                self._ensure_loaded(node["$ref"].partition("#")[0])
            if isinstance(node, dict):
                pending_nodes += node.values()
            elif isinstance(node, list):
                pending_nodes += node
        return document

    def _ensure_loaded(self, uri: str) -> None:
        if uri not in self._loaded_uris and uri not in self._load_errors:
            try:
                self._load_document(uri)
            except OrchestratorError as error:
                self._load_errors[uri] = error.message.rstrip(".")


def _get_reference(node: Any) -> str | None:
    reference = node.get("$ref") if isinstance(node, dict) else None
    return reference if isinstance(reference, str) else None
