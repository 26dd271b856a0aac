"""The parser for OpenAPI 3.0, OpenAPI 3.1 and Swagger 2.0.

Published specs often contain errors, so an error makes only the affected operation unusable. Overlay digests cover
`Operation.problem`, so the wording of those errors must not change.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from orchestrator.surface.credentials import is_credential
from orchestrator.surface.effects import classify_effect
from orchestrator.surface.model import (
    FORM_MEDIA_TYPE,
    MULTIPART_MEDIA_TYPE,
    Argument,
    Operation,
    Schema,
    SecurityScheme,
    is_json,
    split_words,
)
from orchestrator.surface.references import ReferenceResolver

_HTTP_METHODS = ("get", "put", "post", "delete", "patch", "head", "options", "trace")
_COLLECTION_FORMAT_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


class _RequestBody(NamedTuple):
    media_type: str
    schema: Any  # None if the operation has no body, or declares it as form parameters.
    required: bool
    encoding: Mapping[str, Any] = MappingProxyType({})


def parse_operations(resolver: ReferenceResolver) -> list[Operation]:
    """Return the operations of `resolver.document`. An operation that cannot be parsed has `problem` set."""
    operations = list(_iter_operations(resolver))
    has_uniform_servers = len({operation.servers for operation in operations if not operation.problem}) == 1
    if has_uniform_servers and not resolver.document.get("servers"):
        # Servers that every operation shares are in effect the default servers, which the base URL replaces.
        return [replace(operation, servers=()) for operation in operations]
    return operations


def _iter_operations(resolver: ReferenceResolver) -> Iterator[Operation]:
    for path_key, path_node in (resolver.document.get("paths") or {}).items():
        if path_key.startswith("x-"):
            continue
        path = "/" + path_key.removeprefix("/")
        try:
            path_item = dict(resolver.resolve_node(path_node) or {})
        except (ValueError, TypeError) as error:
            yield Operation(path, "?", path, problem=str(error))
            continue
        methods = [key for key in path_item if key.lower() in _HTTP_METHODS]
        for method in methods:
            node = path_item[method] if isinstance(path_item[method], dict) else {}
            operation_id = str(node.get("operationId") or "_".join([method.lower(), *split_words(path)]))
            summary = _get_text(node, "summary")
            stub = Operation(operation_id, method.upper(), path, summary, _get_text(node, "description"))
            try:
                yield _OperationParser(resolver).parse_operation(stub, path_item, node)
            except ValueError as error:
                yield replace(stub, problem=str(error))
            except (TypeError, KeyError, AttributeError, RecursionError) as error:
                yield replace(stub, problem=f"it is malformed ({error!r})")


class _OperationParser:
    """The parser for one operation. It accumulates the schema definitions that the arguments reference."""

    def __init__(self, resolver: ReferenceResolver) -> None:
        self._resolver = resolver
        self._resolve = resolver.resolve_node
        self._document = resolver.document
        self._definitions: dict[str, Schema] = {}

    def parse_operation(self, stub: Operation, path_item: dict[str, Any], node: dict[str, Any]) -> Operation:
        """Complete `stub`, which has only the id, method, path and texts, from the operation `node` of `path_item`."""
        parameters = self._collect_parameters(stub.path, path_item, node)
        arguments = [
            self._parse_parameter(parameter)
            for parameter in parameters
            if parameter["in"] != "body" and not self._is_ignored_header(parameter)
        ]
        body = self._parse_body(node, parameters)
        if body.schema is not None:
            arguments += self._build_body_arguments(body)
        security = self._parse_security(node)
        arguments = _mark_credentials(arguments, security, body.media_type)
        response_schema = self._find_success_schema(node)
        description = stub.summary or stub.description
        return replace(
            stub,
            effect=classify_effect(stub.method, stub.path, _get_text(node, "operationId"), description),
            deprecated=node.get("deprecated") is True,
            arguments=tuple(_assign_argument_names(arguments)),
            definitions=self._definitions,
            media_type=body.media_type,
            requires_body=body.required,
            accepts=self._list_accepted_media_types(node),
            servers=self._list_server_overrides(path_item, node),
            security=security,
            has_response_schema=response_schema is not None,
            list_item_fields=self._find_list_item_fields(response_schema),
        )

    def _collect_parameters(self, path: str, path_item: dict[str, Any], node: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the parameters of `path_item`, overridden by those of `node`.

        A parameter that appears only in the `path` template is a string.
        """
        path_parameters = path_item.get("parameters") or ()
        operation_parameters = node.get("parameters") or ()
        declared_parameters = map(self._resolve, (*path_parameters, *operation_parameters))
        parameters = {(parameter["in"], parameter["name"]): parameter for parameter in declared_parameters}
        for name in re.findall(r"\{([^}]+)\}", path):
            parameters.setdefault(("path", name), {"in": "path", "name": name, "type": "string"})
        return list(parameters.values())

    def _is_ignored_header(self, parameter: dict[str, Any]) -> bool:
        """Return whether `parameter` is Accept or Content-Type, which OpenAPI 3 derives from media types instead."""
        is_media_header = parameter["in"] == "header" and str(parameter["name"]).lower() in ("accept", "content-type")
        return is_media_header and "openapi" in self._document

    def _list_server_overrides(self, path_item: dict[str, Any], node: dict[str, Any]) -> tuple[str, ...]:
        """Return the operation's servers unless one is a default server. A URL on a default host becomes its path."""
        default_urls = _expand_server_urls(self._document.get("servers"))
        operation_urls = _expand_server_urls(node.get("servers") or path_item.get("servers"))
        if set(operation_urls) & set(default_urls):
            return ()
        default_hosts = {urlsplit(url).netloc for url in default_urls}
        overrides = []
        for url in operation_urls:
            parsed_url = urlsplit(url)
            if parsed_url.netloc in default_hosts:
                overrides.append(parsed_url.path or "/")
            else:
                overrides.append(url)
        return tuple(overrides)

    def _list_accepted_media_types(self, node: dict[str, Any]) -> tuple[str, ...]:
        """Return the media types of the success responses: only the JSON ones, if any, which a model reads best."""
        media_types = list(node.get("produces") or self._document.get("produces") or ())
        with suppress(ValueError, TypeError, AttributeError):
            for status_code, response in (node.get("responses") or {}).items():
                if status_code.startswith(("2", "default")):
                    media_types += self._resolve(response).get("content") or {}
        json_media_types = [media_type for media_type in media_types if "json" in media_type]
        return tuple(dict.fromkeys(json_media_types or media_types))

    def _parse_parameter(self, node: dict[str, Any]) -> Argument:
        location = "field" if node["in"] == "formData" else node["in"]
        if location not in ("path", "query", "header", "cookie", "field"):
            raise ValueError(f'the parameter {node["name"]} is in "{location}"')
        content = node.get("content") or {}
        media_object = next(iter(content.values()), None)
        schema = self._resolver.convert_schema((media_object or node).get("schema", node), self._definitions)
        default_style = "simple" if location in ("path", "header") else "form"
        style = node.get("style") or default_style
        explode = node.get("explode", style == "form")
        if "swagger" in self._document:
            collection_format = node.get("collectionFormat", "")
            style = _COLLECTION_FORMAT_STYLES.get(collection_format, style)
            explode = collection_format == "multi"
        if media_object:
            style = "json" if "json" in next(iter(content)) else "text"
        name = str(node["name"])
        return Argument(
            name=name,
            wire_name=name,
            location=location,
            schema=schema,
            required=location == "path" or node.get("required") is True,
            description=_get_text(node, "description") or schema.get("description", ""),
            style=style,
            explode=explode,
            allow_reserved=node.get("allowReserved") is True,
            is_file=node.get("type") == "file",
        )

    def _parse_body(self, node: dict[str, Any], parameters: list[dict[str, Any]]) -> _RequestBody:
        """Return the OpenAPI 3 `requestBody` of `node`, or else the Swagger 2 body that `parameters` declare."""
        if body := self._resolve(node.get("requestBody")):
            content = body.get("content") or {"application/json": {}}
            declared_type = min(content, key=_rank_media_type)
            media_object = content[declared_type] or {}
            schema = media_object.get("schema", {})
            media_type = _normalize_media_type(declared_type, self._resolve(schema))
            return _RequestBody(media_type, schema, body.get("required") is True, media_object.get("encoding") or {})
        consumes = node.get("consumes") or self._document.get("consumes") or ()
        for parameter in parameters:
            if parameter["in"] == "body":
                media_type = next((name for name in consumes if "json" in name), "application/json")
                return _RequestBody(media_type, parameter.get("schema", {}), parameter.get("required") is True)
        is_multipart = MULTIPART_MEDIA_TYPE in consumes and FORM_MEDIA_TYPE not in consumes
        return _RequestBody(MULTIPART_MEDIA_TYPE if is_multipart else FORM_MEDIA_TYPE, schema=None, required=False)

    def _build_body_arguments(self, body: _RequestBody) -> list[Argument]:
        """Return one argument for each property if `body` is a simple object, and otherwise one for the entire body."""
        raw_schema = self._resolve(body.schema)
        schema = self._resolver.convert_schema(raw_schema, self._definitions)
        is_structured = is_json(body.media_type) or body.media_type in (FORM_MEDIA_TYPE, MULTIPART_MEDIA_TYPE)
        is_open = raw_schema.get("additionalProperties", False) is not False or "patternProperties" in raw_schema
        if not is_structured:
            return [Argument("body", "body", "body", {"type": "string"}, body.required)]
        properties = dict.fromkeys(body.encoding, Schema())
        for subschema in (*schema.get("allOf", ()), schema):
            properties |= self._get_definition(subschema).get("properties", {})
        fields = [
            self._build_field(name, subschema, name in schema.get("required", ()), body)
            for name, subschema in properties.items()
        ]
        if not schema.get("properties") or is_open or schema.keys() & {"allOf", "anyOf"}:
            return [Argument("body", "body", "body", schema, body.required, parts=tuple(fields))]
        return [field for field in fields if field.name in schema["properties"]]

    def _build_field(self, name: str, schema: Schema, is_required: bool, body: _RequestBody) -> Argument:
        item_schema = self._get_definition(self._get_definition(schema).get("items", schema))
        field = Argument(name, name, "field", schema, is_required, schema.get("description", ""))
        field = _apply_encoding(field, body.encoding.get(name) or {})
        is_raw = item_schema.keys() <= {"description"} and bool(field.content_type) and not is_json(field.content_type)
        is_file = is_raw or item_schema.get("format") == "binary"
        return replace(field, is_file=is_file, in_optional_body=not body.required)

    def _get_definition(self, schema: Schema) -> Schema:
        """Return the definition that the converted `schema` references, or `schema` itself if it has no `$ref`."""
        return self._definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)

    def _parse_security(self, node: dict[str, Any]) -> tuple[tuple[SecurityScheme, ...], ...]:
        scheme_nodes = (
            self._document.get("securityDefinitions")
            or (self._document.get("components") or {}).get("securitySchemes")
            or {}
        )

        def parse_scheme(name: str) -> SecurityScheme:
            scheme_node = self._resolve(scheme_nodes.get(name)) or {}
            if scheme_node.get("type") == "apiKey":
                return SecurityScheme(name, scheme_node.get("in", "header"), scheme_node.get("name", name))
            if scheme_node.get("type") == "basic" or str(scheme_node.get("scheme")).lower() == "basic":
                return SecurityScheme(name, "basic")
            return SecurityScheme(name, "bearer")

        requirements = node.get("security", self._document.get("security")) or ()
        return tuple(tuple(map(parse_scheme, requirement)) for requirement in requirements if requirement)

    def _find_success_schema(self, node: dict[str, Any]) -> Any:
        """Return the first schema of a 2xx response, or None. Calls do not need it, so errors are ignored."""
        with suppress(ValueError, TypeError, AttributeError):
            for status_code, response_node in (node.get("responses") or {}).items():
                response = self._resolve(response_node)
                if not status_code.startswith("2"):
                    continue
                content = response.get("content") or {}
                for container in (response, *content.values()):
                    if "schema" in container:
                        return self._resolve(container["schema"])
        return None

    def _find_list_item_fields(self, response_schema: Any) -> tuple[str, ...]:
        """Return the item properties of the only array in `response_schema`, or () unless there is exactly one."""
        try:
            properties = map(self._resolve, response_schema.get("properties", {}).values())
            array_schemas = [schema for schema in (response_schema, *properties) if "items" in schema]
            if len(array_schemas) != 1:
                return ()
            return tuple(self._resolve(array_schemas[0]["items"])["properties"])
        except (ValueError, TypeError, AttributeError, KeyError):
            return ()


def _mark_credentials(
    arguments: list[Argument], security: tuple[tuple[SecurityScheme, ...], ...], media_type: str
) -> list[Argument]:
    """Set `is_credential` on `arguments`. An Authorization header that a scheme supplies becomes optional."""
    scheme_keys = {(scheme.location, scheme.wire_name.lower()) for schemes in security for scheme in schemes}
    has_authorization_scheme = any(wire_name == "authorization" for _, wire_name in scheme_keys)
    marked_arguments = []
    for argument in arguments:
        argument = replace(argument, is_credential=is_credential(argument, scheme_keys, media_type))
        if has_authorization_scheme and _is_authorization_header(argument):
            argument = replace(argument, required=False)
        marked_arguments.append(argument)
    return marked_arguments


def _is_authorization_header(argument: Argument) -> bool:
    return argument.location == "header" and argument.wire_name.lower() == "authorization"


def _rank_media_type(media_type: str) -> tuple[bool, bool, bool]:
    """Return a sort key that prefers JSON, then a URL-encoded form, then a multipart form."""
    return not is_json(media_type), FORM_MEDIA_TYPE not in media_type, MULTIPART_MEDIA_TYPE not in media_type


def _normalize_media_type(declared_type: str, schema: Any) -> str:
    """Return the Content-Type to send: strip a form type's parameters, and resolve a range such as `text/*`."""
    for form_type in (FORM_MEDIA_TYPE, MULTIPART_MEDIA_TYPE):
        if declared_type.startswith(form_type):
            return form_type
    if "*" not in declared_type:
        return declared_type
    if declared_type.startswith("text/"):
        return "text/plain"
    is_binary = isinstance(schema, dict) and schema.get("format") == "binary"
    return "application/octet-stream" if is_binary else "application/json"


def _apply_encoding(field: Argument, encoding: Mapping[str, Any]) -> Argument:
    """Return `field` with the style of the OpenAPI `encoding` object.

    In the "default" style, an object is sent as JSON and an array as one field for each item.
    """
    if encoding.keys() & {"style", "explode", "allowReserved"}:
        style = encoding.get("style") or "form"
        explode = encoding.get("explode", style == "form")
        return replace(field, style=style, explode=explode, allow_reserved=encoding.get("allowReserved") is True)
    return replace(field, style="default", content_type=str(encoding.get("contentType") or "").partition(",")[0])


def _expand_server_urls(servers: Any) -> list[str]:
    """Return the URL of each of `servers`, with every variable replaced by its default."""
    urls = []
    for server in servers or ():
        url = str(server["url"])
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable.get("default", "")))
        urls.append(url.rstrip("/") or "/")
    return urls


def _assign_argument_names(arguments: list[Argument]) -> Iterator[Argument]:
    """Yield `arguments` with valid, unique names.

    Model APIs reject a name such as `DateSent<`, and arguments in different locations can share a wire name.
    """
    used_names: set[str] = set()
    for argument in arguments:
        name = argument.wire_name.replace("<", "Before").replace(">", "After")
        name = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("_")
        name = name[:56] or "value"
        while name in used_names:
            name = f"{name}_" if name.endswith(argument.location) else f"{name}_{argument.location}"
        used_names.add(name)
        yield replace(argument, name=name)


def _get_text(node: dict[str, Any], key: str) -> str:
    return str(node.get(key) or "").strip()
