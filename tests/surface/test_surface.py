"""The `surface` commands, the MCP server, and tool calls against a mock API."""

import json
import re

import anyio
import pytest
from mcp import Client, StdioServerParameters

from orchestrator.config.settings import load_config
from orchestrator.planning.planners.inputs import load_capabilities
from orchestrator.surface.caller import ToolCaller
from orchestrator.surface.effects import classify_effect
from orchestrator.surface.http_request import CallError
from orchestrator.surface.loader import read_spec
from orchestrator.surface.overlay import Overlay, load_overlay
from orchestrator.surface.schemas import measure_json_size
from orchestrator.surface.tools import build_tools
from tests.support import pets
from tests.support.project import COMMAND, FIX_ALL

SPEC = "api/pets.yml"
WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/"
  xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:sums" targetNamespace="urn:sums">
<types><x:schema targetNamespace="urn:sums" elementFormDefault="qualified">
<x:element name="Add"><x:complexType><x:sequence>
  <x:element name="term" type="x:int" maxOccurs="unbounded"/></x:sequence></x:complexType></x:element>
<x:element name="AddResponse"><x:complexType><x:sequence>
  <x:element name="sum" type="x:int"/></x:sequence></x:complexType></x:element></x:schema></types>
<message name="in"><part name="p" element="t:Add"/></message>
<message name="out"><part name="p" element="t:AddResponse"/></message>
<portType name="P"><operation name="Add"><input message="t:in"/><output message="t:out"/></operation></portType>
<binding name="B" type="t:P"><s:binding transport="http://schemas.xmlsoap.org/soap/http"/>
<operation name="Add"><s:operation soapAction="add"/>
<input><s:body use="literal"/></input><output><s:body use="literal"/></output></operation></binding>
</definitions>"""


@pytest.fixture
def api(project):
    project.commit(pets.FILES)
    with pets.serve_pets_api() as server:
        yield server


def list_tools(project, spec=SPEC):
    return {
        entry["name"]: entry
        for section in project.run_cli("surface", "show", spec, "--json").json.values()
        for entry in section
    }


def call_tool(project, url, name, arguments, spec=SPEC):
    parsed_spec = read_spec(project.root / spec)
    tool = next(
        tool for tool in build_tools(parsed_spec, load_overlay(project.root, parsed_spec)[0]) if tool.name == name
    )
    return ToolCaller(parsed_spec, url, 5, {}).call_tool(tool, arguments)


def test_operation_digest_matches_stored_overlays(project):
    project.commit(pets.FILES)

    digests = Overlay.create_empty(read_spec(project.root / SPEC)).operations

    # Release 0.2.0 stored this digest. The operation has arguments and a security scheme.
    assert digests["listPets"] == "c13ff5552048cb06"


def test_plan_proposes_all_decision_kinds_and_applies_none(project, api):
    baseline = list_tools(project)

    proposal = project.run_cli("surface", "plan", SPEC, "--json").json

    assert len({decision["kind"] for decision in proposal["decisions"]}) == 7
    assert proposal["operations"] == 9
    assert len(baseline) == 7
    assert list_tools(project) == baseline
    problems = [entry["problem"] for entry in proposal["problems"]]
    assert "network" in problems[0]
    assert "outside" in problems[1]
    assert baseline["listPets"]["_meta"]["enabled"] is True
    assert baseline["apps_uninstall"]["_meta"]["enabled"] is False


def test_approved_decisions_apply_until_referenced_file_changes(project, api):
    baseline = list_tools(project)
    project.run_cli("surface", "approve", SPEC, "--all")
    project.run_cli("surface", "approve", SPEC, "rename:deletePet", "--reject")

    tools = list_tools(project)
    assert set(tools) == {
        "list_pets",
        "get_pets",
        "update_pet",
        "find_then_update_pet",
        "deletePet",
        "get_details_get_owners_name",
        "apps_uninstall",
    }
    assert list(tools["list_pets"]["inputSchema"]["properties"]) == ["tags", "size", "cursor"]
    assert tools["list_pets"]["description"] == "List pets."
    assert tools["get_pets"]["uriTemplate"] == "pets://pets/{petId}"
    assert project.git("status", "-s") == ""

    project.write({"api/pet.yml": pets.PET + "required: [name]\n"})
    assert (
        "the file pet.yml changed; the operation updatePet changed" in project.run_cli("surface", "show", SPEC).stderr
    )
    assert list_tools(project).keys() == baseline.keys()


@pytest.mark.long
def test_official_mcp_client_calls_tool_and_reads_resource(project, api):
    project.run_cli("surface", "approve", SPEC, "--all")
    args = ["surface", "serve", SPEC, "--base-url", api.url]
    server = StdioServerParameters(command=COMMAND, args=args, cwd=project.root, env={"PETS_TOKEN": "s3cret-token"})

    async def run_client():
        async with Client(server) as client:
            list_result = await client.call_tool("list_pets", {"tags": ["a", "b"], "size": {"min": 1}})
            delete_result = await client.call_tool("delete_pet", {"petId": 7})
            return list_result, delete_result, await client.read_resource("pets://pets/7")

    list_result, delete_result, resource = anyio.run(run_client)

    assert "token=[masked:PETS_TOKEN]" in list_result.content[0].text
    assert delete_result.is_error is True
    assert "--enable delete_pet" in delete_result.content[0].text
    assert "Rex" in resource.contents[0].text
    assert [request[1:3] for request in api.requests] == [
        ("/pets?tags=a,b&size%5Bmin%5D=1&token=s3cret-token", "s3cret-token"),
        ("/pets/7", "s3cret-token"),
    ]


def test_calls_are_fully_validated_and_replies_are_truncated(project, api):
    project.run_cli("surface", "approve", SPEC, "--kind", "compose", "--enable", "updatePet")
    nested_pet = {"name": 5}
    for _ in range(9):
        nested_pet = {"parent": nested_pet}

    for name, arguments in (
        ("updatePet", {"petId": 1, **nested_pet}),
        ("listPets", {"token": "mine"}),
        ("getDetails_get_owners_name", {"name": ".."}),
    ):
        with pytest.raises(CallError):
            call_tool(project, api.url, name, arguments)
    assert api.requests == []

    call_tool(project, api.url, "find_then_update_pet", {"where_tags": ["a"], "name": "Max"})
    assert api.requests[-1] == ("PUT", "/pets/7", None, '{"name": "Max"}')
    assert len(call_tool(project, api.url, "listPets", {"cursor": "huge"})) < 51_000


def test_soap_call_succeeds_after_effect_classification(project, api):
    project.commit({"sums.wsdl": WSDL})
    with pytest.raises(CallError, match="not enabled"):
        call_tool(project, f"{api.url}/soap", "Add", {"term": [1, 2]}, "sums.wsdl")

    project.run_cli("surface", "approve", "sums.wsdl", "--effect", "Add=read")

    assert call_tool(project, f"{api.url}/soap", "Add", {"term": [1, 2]}, "sums.wsdl") == "3"
    assert re.findall(r"term>(\d)", api.requests[0][3]) == ["1", "2"]


def test_surface_is_available_to_agent_and_planners(project, api):
    project.configure(f"surfaces:\n  pets: {{spec: {SPEC}, base_url: '{api.url}'}}")

    project.run(f"cat $ORCHESTRATOR_MCP_CONFIG > $OUT/mcp; orchestrator surface approve {SPEC} --all || {FIX_ALL}")

    assert json.loads((project.external_directory / "mcp").read_text())["mcpServers"]["pets"]["args"][-3:] == [
        SPEC,
        "--base-url",
        api.url,
    ]
    assert project.read_state().status == "done"
    assert {tool.effect for tool in load_capabilities(project.root, load_config(project.root))} == {"read"}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("petstore3.yaml", 19),
        ("petstore2.json", 20),
        ("slack.json", 174),
        ("twilio.json", 197),
        ("mnb-exchange.wsdl", 6),
    ],
)
def test_public_spec_is_fully_planned_within_size_limits(project, corpus, name, count):
    spec = corpus / "api-specs" / name
    proposal = project.run_cli("surface", "plan", spec, "--json").json
    assert proposal["operations"] == count
    assert proposal["problems"] == []
    assert len(list_tools(project, spec)) == count

    project.run_cli("surface", "approve", spec, "--all")

    listing = project.run_cli("surface", "show", spec, "--json").json
    names = [entry["name"] for section in listing.values() for entry in section]
    assert len(set(names)) == len(names)
    for tool_name in names:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool_name)
        assert not re.search(r"_\d+$", tool_name)
    assert (
        measure_json_size(
            [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in listing["tools"]]
        )
        < 190_000
    )
    operations = {operation.id: operation for operation in read_spec(spec).operations}
    for tool in listing["tools"]:
        required_names = {
            entry.name for entry in operations[tool["_meta"]["operation"]].visible_arguments if entry.required
        }
        assert measure_json_size(tool["inputSchema"]) <= 8000
        assert "token" not in tool["inputSchema"]["properties"]
        assert required_names <= tool["inputSchema"]["properties"].keys() or tool["name"].startswith("find_then_")


@pytest.mark.parametrize(
    ("path", "name", "effect"),
    [
        ("/apps/{id}/uninstall-app", "appsUninstall", "destructive"),
        ("/api/deleteUser", "", "destructive"),
        ("/cache", "flushCache", "destructive"),
        ("/logout", "getLogout", "write"),
        ("/workflows.stepFailed", "workflows_stepFailed", "write"),
        ("/ConnectApps.json", "ListConnectApp", "read"),
        ("/reset-status", "getResetStatus", "read"),
        ("/users.php", "", "read"),
    ],
)
def test_get_effect_depends_on_verbs_in_path_and_id(path, name, effect):
    assert classify_effect("GET", path, name, "") == effect


IRREGULAR_SPEC = """
paths:
  items:
    post:
      operationId: make
      parameters:
        - {name: token, in: query, description: Pagination token}
        - {name: content_type, in: query}
        - {name: PRIVATE-TOKEN, in: header}
        - {name: Note, in: header}
      requestBody: {required: true, content: {application/json: {schema: {properties: {a: {}}}}}}
"""


def test_cursors_filters_and_required_body_are_sent(project, api):
    project.commit({"sloppy.yml": IRREGULAR_SPEC})
    project.run_cli("surface", "approve", "sloppy.yml", "--all", "--enable", "make")
    assert list(list_tools(project, "sloppy.yml")["make"]["inputSchema"]["properties"]) == [
        "token",
        "content_type",
        "Note",
        "a",
    ]

    call_tool(project, api.url, "make", {"token": "next"}, "sloppy.yml")

    assert api.requests == [("POST", "/items?token=next", None, "{}")]
    with pytest.raises(CallError, match="Latin-1"):
        call_tool(project, api.url, "make", {"Note": "日本"}, "sloppy.yml")


def test_verify_checks_loop_effect_against_surface_effects(project, api):
    surfaces = f"surfaces:\n  pets: {{spec: {SPEC}, base_url: '{api.url}'}}"
    project.configure(f"agent: sh\ncheck: sh\nloops: {{look: {{effect: read}}}}\n{surfaces}")
    assert project.run_cli("verify", "--rule", "effect-class").exit_code == 0

    project.run_cli("surface", "approve", SPEC, "--enable", "deletePet")

    result = project.run_cli("verify", "--rule", "effect-class")
    assert result.exit_code == 1
    assert "deletePet" in result.stdout
