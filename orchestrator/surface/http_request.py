"""Construction of the HTTP request for an operation, with each argument serialized in the style that the spec sets."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import requests

from orchestrator.surface.credentials import Credentials
from orchestrator.surface.model import (
    FORM_MEDIA_TYPE,
    MULTIPART_MEDIA_TYPE,
    Argument,
    Operation,
    SecurityScheme,
    is_json,
)

_RESERVED_CHARACTERS = ":/?@!$'()*,;"  # Reserved characters that would terminate a query value are always escaped.
_STYLE_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


class CallError(Exception):
    """A tool call failed. The message is returned to the model."""


def build_request(
    operation: Operation, values: Mapping[str, Any], base_url: str, credentials: Credentials
) -> requests.Request:
    """Return the request for `operation` on `base_url`. `values` maps argument names to the model's values."""
    path = operation.path
    body_fields = {}
    request = requests.Request(operation.method, params=[], headers={})
    if operation.accepts:
        request.headers["Accept"] = ", ".join(operation.accepts)
    for argument in operation.arguments:
        value = _get_credential(argument, credentials) if argument.is_credential else values.get(argument.name)
        can_be_null = argument.location == "field" and argument.name in values
        if value is None and not can_be_null:
            continue
        if argument.location == "path":
            path = path.replace(f"{{{argument.wire_name}}}", _serialize_path_segment(argument, value))
        elif argument.location == "query":
            _add_parameters(request, "query", _serialize_pairs(argument, value, _get_escape_function(argument)))
        elif argument.location in ("header", "cookie"):
            _add_parameters(request, argument.location, _serialize_pairs(argument, value))
        else:
            body_fields[argument.name] = (argument, value)
    _authenticate_request(request, operation, credentials)
    request.url = _select_server(operation, base_url).rstrip("/") + path
    request.params = _join_pairs(request.params)
    if body_fields or operation.requires_body:
        _set_body(request, operation.media_type, list(body_fields.values()))
    return request


def _select_server(operation: Operation, base_url: str) -> str:
    """Return the server URL of `operation`. It must have the origin of `base_url`, because it receives credentials."""
    server_urls = [urljoin(base_url, url) for url in operation.servers] or [base_url]
    if same_origin_urls := [url for url in server_urls if urlsplit(url)[:2] == urlsplit(base_url)[:2]]:
        return same_origin_urls[0]
    raise CallError(
        f"this operation is on another server, {server_urls[0]}; the user can serve the spec with that `--base-url`"
    )


def _get_credential(argument: Argument, credentials: Credentials) -> str | None:
    secret = credentials.get_secret(argument.wire_name)
    if secret is None and argument.required:
        variables = " or ".join(credentials.list_variables(argument.wire_name))
        raise CallError(f"no credential is set; the user must set {variables}")
    return secret


def _authenticate_request(request: requests.Request, operation: Operation, credentials: Credentials) -> None:
    """Add the secrets of the first security alternative of `operation` whose credentials are all set."""
    for schemes in operation.security:
        secrets = [credentials.get_secret(scheme.name) or "" for scheme in schemes]
        if all(secrets):
            for scheme, secret in zip(schemes, secrets, strict=True):
                _add_secret(request, scheme, secret)
            return


def _add_secret(request: requests.Request, scheme: SecurityScheme, secret: str) -> None:
    if scheme.location == "bearer":
        _add_parameters(request, "header", [(scheme.wire_name, f"Bearer {secret}")])
    elif scheme.location == "basic":
        encoded_secret = base64.b64encode(secret.encode()).decode()
        _add_parameters(request, "header", [(scheme.wire_name, f"Basic {encoded_secret}")])
    elif scheme.location != "query":
        _add_parameters(request, scheme.location, [(scheme.wire_name, secret)])
    elif scheme.wire_name not in dict(request.params):
        _add_parameters(request, "query", [(scheme.wire_name, quote(secret, safe=""))])


def _add_parameters(request: requests.Request, location: str, pairs: list[tuple[str, str]]) -> None:
    if location == "query":
        request.params += pairs
    elif location == "header":
        request.headers.update(pairs)
    else:
        for name, text in pairs:
            cookie = f"{name}={text.replace(';', '%3B')}"
            request.headers["Cookie"] = "; ".join(filter(None, [request.headers.get("Cookie"), cookie]))


def _set_body(request: requests.Request, media_type: str, fields: list[tuple[Argument, Any]]) -> None:
    """Encode `fields` as `media_type`. They are either the fields of the body, or one argument for the entire body."""
    is_single_argument = any(argument.location == "body" for argument, _ in fields)
    body = fields[0][1] if is_single_argument else {argument.wire_name: value for argument, value in fields}
    if media_type in (FORM_MEDIA_TYPE, MULTIPART_MEDIA_TYPE) and isinstance(body, dict):
        if is_single_argument:
            fields = _split_form_body(fields[0][0], body)
        form_fields = [(_resolve_default_style(field, value), value) for field, value in fields if value is not None]
        if media_type == MULTIPART_MEDIA_TYPE:
            request.files = [part for field, value in form_fields for part in _iter_multipart_parts(field, value)]
            return
        pairs = []
        for field, value in form_fields:
            pairs += _serialize_pairs(field, value, _get_escape_function(field))
        text = _join_pairs(pairs)
    else:
        text = json.dumps(body) if is_json(media_type) else _to_text(body)
    request.data = text.encode()
    request.headers["Content-Type"] = media_type


def _split_form_body(body_argument: Argument, body: dict[str, Any]) -> list[tuple[Argument, Any]]:
    """Pair each value in `body` with its field in `body_argument.parts`, or else with a field of the default style."""
    fields = {key: Argument(key, key, "field", {}, style="default") for key in body}
    fields |= {part.wire_name: part for part in body_argument.parts}
    return [(fields[key], value) for key, value in body.items()]


def _resolve_default_style(field: Argument, value: Any) -> Argument:
    """Give the "json" style to a `field` with no explicit style, if `value` is an object or its content type is JSON.

    The text of a file is never encoded a second time.
    """
    is_json_value = isinstance(value, dict) or (is_json(field.content_type) and not field.is_file)
    return replace(field, style="json") if field.style == "default" and is_json_value else field


def _iter_multipart_parts(field: Argument, value: Any) -> Iterator[tuple[str, tuple[str | None, str, str | None]]]:
    """Yield `(name, (file name, text, media type))` for each part. A server identifies a file by its file name."""
    is_object_list = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    is_json_part = field.style == "json" or (field.style == "default" and is_object_list)
    default_media_type = "application/json" if is_json_part else None
    for name, text in _serialize_pairs(field, value):
        file_name = name if field.is_file else None
        yield name, (file_name, text, field.content_type or default_media_type)


def _get_escape_function(argument: Argument) -> Callable[[str], str]:
    return partial(quote, safe=_RESERVED_CHARACTERS if argument.allow_reserved else "")


def _join_pairs(pairs: list[tuple[str, str]]) -> str:
    """Return a query string or form body from `pairs`, whose values are already escaped."""
    return "&".join(f"{quote(name, safe='')}={escaped_value}" for name, escaped_value in pairs)


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _serialize_pairs(argument: Argument, value: Any, escape: Callable[[str], str] = str) -> list[tuple[str, str]]:
    """Return the (name, text) pairs of `value` in the style of `argument`, applying `escape` to each item.

    A comma between items is not escaped, so that a server can distinguish it from a comma inside an item.
    """
    name = argument.wire_name
    if argument.style == "json":
        return [(name, escape(json.dumps(value)))]
    if argument.style == "text" or not isinstance(value, list | dict):
        return [(name, escape(_to_text(value)))]
    if argument.style == "deepObject":
        return [(key, escape(text)) for key, text in _flatten_deep_object(name, value)]
    if argument.explode and argument.style != "simple":
        if isinstance(value, dict):
            return [(key, escape(_to_text(item))) for key, item in value.items()]
        return [(name, escape(_to_text(item))) for item in value]
    delimiter = escape(_STYLE_DELIMITERS[argument.style]) if argument.style in _STYLE_DELIMITERS else ","
    return [(name, delimiter.join(map(escape, _serialize_items(value, argument.explode))))]


def _flatten_deep_object(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield `name[key]...` pairs. OpenAPI defines only one level; deeper levels follow the convention of servers."""
    if not isinstance(value, dict | list):
        yield name, _to_text(value)
        return
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in entries:
        yield from _flatten_deep_object(f"{name}[{key}]", item)


def _serialize_items(value: Any, explode: bool) -> list[str]:
    if isinstance(value, list):
        return [_to_text(item) for item in value]
    if not isinstance(value, dict):
        return [_to_text(value)]
    if explode:
        return [f"{key}={_to_text(item)}" for key, item in value.items()]
    return [_to_text(part) for pair in value.items() for part in pair]


def _serialize_path_segment(argument: Argument, value: Any) -> str:
    value = json.dumps(value) if argument.style == "json" else value
    safe_characters = "=" if isinstance(value, dict) else ""
    items = [quote(item, safe=safe_characters) for item in _serialize_items(value, argument.explode)]
    if argument.style == "label":
        prefix = "."
    elif argument.style == "matrix":
        prefix = ";" if isinstance(value, dict) and argument.explode else f";{argument.wire_name}="
    else:
        prefix = ""
    separator = prefix if prefix and argument.explode else ","
    segment = prefix + separator.join(items)
    if not segment.strip("."):  # An empty or dot-only segment would resolve to the path of another operation.
        raise CallError(f'{argument.name} cannot be "{segment}"')
    return segment
