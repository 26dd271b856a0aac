"""Conformance of the HTTP request of a tool call to the OpenAPI specification."""

import json

import pytest

from orchestrator.surface.caller import ToolCaller
from orchestrator.surface.credentials import Credentials
from orchestrator.surface.http_request import CallError, build_request
from orchestrator.surface.loader import read_spec
from orchestrator.surface.model import FORM_MEDIA_TYPE, MULTIPART_MEDIA_TYPE
from orchestrator.surface.naming import propose_names
from orchestrator.surface.overlay import Overlay, load_overlay
from orchestrator.surface.planner import propose_decisions
from orchestrator.surface.tools import build_tools

BASE_URL = "https://shop.invalid/v1"
BINARY_SCHEMA = {"type": "string", "format": "binary"}


def make_ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


BASE_SCHEMA = {"properties": {"id": make_ref("Id"), "n": {"type": "string"}}}


def create_spec(directory, method="post", path="/orders", **operation):
    paths = {path: {method: {"operationId": "order", **operation}}, "/other": {"get": {"operationId": "listOthers"}}}
    schemas = {"Id": {"type": "string", "readOnly": True}, "Base": BASE_SCHEMA, "Need": {"required": ["id", "n"]}}
    document = {"openapi": "3.1.0", "servers": [{"url": "https://live.invalid/v1"}], "paths": paths}
    (directory / "shop.json").write_text(json.dumps({**document, "components": {"schemas": schemas}}))
    return read_spec(directory / "shop.json")


def prepare_request(directory, values, **operation):
    return build_request(
        create_spec(directory, **operation).operations[0], values, BASE_URL, Credentials("shop", {})
    ).prepare()


def make_request_body(media_type, properties, **fields):
    return {"content": {media_type: {"schema": {"properties": properties, "required": [*properties]}, **fields}}}


@pytest.mark.parametrize(
    ("encoding", "value", "expected"),
    [
        ({"style": "deepObject"}, {"a": {"b": 1}}, "x%5Ba%5D%5Bb%5D=1"),
        ({"explode": False}, ["a,b", "c"], "x=a%2Cb,c"),
        ({"allowReserved": True}, "a/b&", "x=a/b%26"),
        ({}, ["a", "b"], "x=a&x=b"),
        ({"contentType": "application/json"}, [1], "x=%5B1%5D"),
    ],
)
def test_form_field_uses_declared_encoding(tmp_path, encoding, value, expected):
    request = prepare_request(
        tmp_path,
        {"x": value},
        requestBody=make_request_body(f"{FORM_MEDIA_TYPE}; charset=utf-8", {"x": {}}, encoding={"x": encoding}),
    )

    assert request.body.decode() == expected
    assert request.headers["Content-Type"] == FORM_MEDIA_TYPE


def test_comma_is_escaped_only_inside_an_item(tmp_path):
    parameter = {"in": "query", "name": "x", "explode": False, "schema": {"type": "array"}}

    assert prepare_request(tmp_path, {"x": ["a,b", "c d"]}, parameters=[parameter]).url.endswith("?x=a%2Cb,c%20d")


def test_multipart_file_has_filename(tmp_path):
    request = prepare_request(
        tmp_path, {"x": "text"}, requestBody=make_request_body(MULTIPART_MEDIA_TYPE, {"x": {"format": "binary"}})
    )

    assert b'name="x"; filename="x"' in request.body


def test_open_form_uses_declared_encoding(tmp_path):
    content = {"schema": {"additionalProperties": True}, "encoding": {"m": {"style": "deepObject"}}}

    request = prepare_request(
        tmp_path, {"body": {"m": {"k": "v"}}}, requestBody={"content": {FORM_MEDIA_TYPE: content}}
    )

    assert request.body == b"m%5Bk%5D=v"


def test_semicolon_in_cookie_is_escaped(tmp_path):
    request = prepare_request(tmp_path, {"c": "a;b=1"}, parameters=[{"in": "cookie", "name": "c"}])

    assert request.headers["Cookie"] == "c=a%3Bb=1"


def test_request_follows_query_accept_and_server_settings(tmp_path):
    parameters = [{"in": "query", "name": "a", "allowReserved": True}, {"in": "query", "name": "b"}]
    responses = {"200": {"content": {"text/xml": {}, "application/vnd.shop+json": {}}}}
    servers = [{"url": "https://live.invalid/{v}", "variables": {"v": {"default": "v2"}}}]

    request = prepare_request(
        tmp_path, {"a": "/x&", "b": "/ "}, parameters=parameters, responses=responses, servers=servers
    )

    assert request.url == "https://shop.invalid/v2/orders?a=/x%26&b=%2F%20"
    assert request.headers["Accept"] == "application/vnd.shop+json"


def test_operation_on_another_host_is_rejected(tmp_path):
    with pytest.raises(CallError, match="another server"):
        prepare_request(tmp_path, {}, servers=[{"url": "https://files.invalid"}])


@pytest.mark.parametrize(("amount", "expected_text"), [(19.99, "could not be reached"), (19.995, "not a multiple")])
def test_validation_uses_decimal_multiples_and_skips_read_only(tmp_path, amount, expected_text):
    properties = {"amount": {"multipleOf": 0.01}, "id": {"allOf": [{"$ref": "#/components/schemas/Id"}]}}
    spec = create_spec(tmp_path, requestBody=make_request_body("application/json", properties))

    with pytest.raises(CallError, match=expected_text):
        ToolCaller(spec, "http://", 1, {}).call_tool(
            build_tools(spec, Overlay(enabled=("order",)))[0], {"amount": amount}
        )


def test_read_can_be_disabled_and_reenabled(project):
    spec = create_spec(project.root, "get")
    enabled_states = []
    for flag in ("--disable", "--enable"):
        project.run_cli("surface", "approve", "shop.json", flag, "order")
        enabled_states.append(build_tools(spec, load_overlay(project.root, spec)[0])[0].enabled)

    assert enabled_states == [False, True]


def test_specific_summary_names_tool_unless_a_name_is_approved(tmp_path):
    operation = {"operationId": "listWarehouseItems", "summary": "List items held in a warehouse"}
    spec = create_spec(tmp_path, "get", "/warehouses/{id}/items", **operation)

    changes = {
        decision.id: decision.change
        for decision in propose_decisions(spec, {"rename:listWarehouseItems": {"name": "mine"}})
    }

    assert propose_names(spec.operations)["listWarehouseItems"] == "list_items_held_warehouse"
    assert changes["rename:listWarehouseItems"] == {"name": "mine"}
    assert changes["reclassify:listWarehouseItems"] == {"uri": "shop://warehouses/{id}/items"}


def wrap_in_object(schema):
    return {"properties": {"x": schema}}


@pytest.mark.parametrize(
    ("schema", "valid_arguments", "invalid_arguments"),
    [
        ({"allOf": [make_ref("Base"), make_ref("Need")]}, {"body": {"n": "a"}}, {"body": {}}),
        ({**BASE_SCHEMA, "oneOf": [make_ref("Need")]}, {"body": {"n": "a"}}, {"body": {}}),
        (
            {**make_ref("Base"), **wrap_in_object({"type": "integer"})},
            {"body": {"n": "a", "x": 1}},
            {"body": {"x": "a"}},
        ),
        (
            wrap_in_object({"type": "object", "patternProperties": {"^a": {}}, "additionalProperties": False}),
            {"x": {"a": 1}},
            {"x": 1},
        ),
        (
            wrap_in_object({"type": "array", "prefixItems": [{}], "items": {"type": "integer"}}),
            {"x": ["a", 1]},
            {"x": 1},
        ),
        (wrap_in_object({"type": "object", "not": {"maxProperties": 0}}), {"x": {"a": 1}}, {"x": 1}),
        (wrap_in_object({"not": {"const": 1}}), {"x": 2}, {"x": 1}),
        ({"properties": {"x": {}, "y": {}}, "required": ["x"]}, {}, {"y": 1}),
    ],
)
def test_validation_accepts_only_arguments_that_spec_allows(tmp_path, schema, valid_arguments, invalid_arguments):
    spec = create_spec(tmp_path, requestBody={"content": {"application/json": {"schema": schema}}})
    caller = ToolCaller(spec, "http://", 1, {})
    tool = build_tools(spec, Overlay(enabled=("order",)))[0]

    for arguments, expected_text in (
        (valid_arguments, "could not be reached"),
        (invalid_arguments, "invalid arguments"),
    ):
        with pytest.raises(CallError, match=expected_text):
            caller.call_tool(tool, arguments)


@pytest.mark.parametrize(
    ("declared_type", "schema", "media_type"),
    [
        ("application/x-ndjson", {}, "application/x-ndjson"),
        ("text/*", {}, "text/plain"),
        ("*/*", BINARY_SCHEMA, "application/octet-stream"),
    ],
)
def test_non_json_body_is_sent_unchanged(tmp_path, declared_type, schema, media_type):
    request = prepare_request(tmp_path, {"body": '"a"\n'}, requestBody={"content": {declared_type: {"schema": schema}}})

    assert request.body == b'"a"\n'
    assert request.headers["Content-Type"] == media_type


@pytest.mark.parametrize(
    ("schema", "content_type", "values", "expected_text"),
    [
        (
            wrap_in_object(BINARY_SCHEMA),
            "application/json",
            {"x": '"a"'},
            'filename="x"\nContent-Type: application/json\n\n"a"',
        ),
        (wrap_in_object({}), "application/pdf", {"x": "a"}, 'filename="x"\nContent-Type: application/pdf\n\na'),
        ({"allOf": [wrap_in_object(BINARY_SCHEMA)]}, "", {"body": {"x": "a"}}, 'filename="x"\n\na'),
        (
            wrap_in_object({"type": "array"}),
            "",
            {"x": [{"a": 1}]},
            'name="x"\nContent-Type: application/json\n\n{"a": 1}',
        ),
    ],
)
def test_multipart_part_has_expected_headers(tmp_path, schema, content_type, values, expected_text):
    content = {"schema": schema, "encoding": {"x": {"contentType": content_type}}}

    request = prepare_request(tmp_path, values, requestBody={"content": {MULTIPART_MEDIA_TYPE: content}})

    assert f"{expected_text}\n--" in request.body.decode().replace("\r\n", "\n")


def test_scheme_supplies_required_authorization_and_keeps_cookies(tmp_path):
    parameters = [{"in": "header", "name": "Authorization", "required": True}, {"in": "cookie", "name": "c"}]
    operation = create_spec(tmp_path, parameters=parameters, security=[{"login": []}]).operations[0]

    request = build_request(
        operation, {"c": [1, 2]}, BASE_URL, Credentials("shop", {"SHOP_LOGIN_SECRET": "s"})
    ).prepare()

    assert request.headers["Authorization"] == "Bearer s"
    assert request.headers["Cookie"] == "c=1; c=2"
