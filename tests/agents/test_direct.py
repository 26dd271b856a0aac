"""Direct model calls through the real SDKs, against a scripted API."""

import socket
import sys
import threading
from dataclasses import replace

import pytest
from pydantic import BaseModel

from orchestrator.agents.protocol import Request
from orchestrator.agents.registry import create_agent
from orchestrator.agents.structured import InvalidReplyError, parse_reply
from orchestrator.state.definition import AgentProfile, Price
from orchestrator.system.errors import OrchestratorError, SignalInterrupt
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.process.supervisor import Supervisor
from tests.support.scripted_api import Fail, ScriptedApi, SendText

for_each_api = pytest.mark.parametrize(("api", "suffix"), [("anthropic", ""), ("openai", "/v1")])


@pytest.fixture
def agent_request(tmp_path):
    return Request("the question", tmp_path, 30, Supervisor(Cancellation()), tmp_path.joinpath, system="the rules")


@for_each_api
@pytest.mark.long
def test_reply_is_streamed_and_priced(agent_request, api, suffix):
    chunks = []
    with ScriptedApi([SendText("A long enough answer to come in pieces.")]) as server:
        model = create_agent(AgentProfile(api, "m", base_url=server.url + suffix, price=Price(1, 10, cached_input=0.5)))
        reply = model.call(replace(agent_request, on_text=chunks.append, temperature=0.3, max_output_tokens=99))

    assert reply.outcome == "ok"
    assert reply.text == "".join(chunks)
    assert reply.tokens == 1250
    assert len(chunks) > 1
    assert reply.cost_usd == pytest.approx((1000 + 200 * 0.5 + 50 * 10) / 1e6)
    assert "the rules" in server.requests[0].text


@for_each_api
@pytest.mark.parametrize(("status", "outcome"), [(401, "unavailable"), (429, "quota"), (500, "quota")])
def test_failure_is_classified_and_not_retried(agent_request, api, suffix, status, outcome):
    with ScriptedApi([Fail(status, {"retry-after": "7"})]) as server:
        reply = create_agent(AgentProfile(api, "m", base_url=server.url + suffix)).call(agent_request)

    assert reply.outcome == outcome
    assert reply.retry_after == 7
    assert len(server.requests) == 1


def test_unresponsive_server_is_interruptible_and_receives_no_key(agent_request, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "coding-agent-key")
    with socket.create_server(("127.0.0.1", 0)) as server:
        model = create_agent(AgentProfile("openai", "m", base_url=f"http://127.0.0.1:{server.getsockname()[1]}"))
        assert model.call(replace(agent_request, timeout=0.5)).outcome == "timeout"
        with server.accept()[0] as connection:
            assert b"coding-agent-key" not in connection.recv(65536)
        threading.Timer(0.2, agent_request.supervisor.cancellation.cancel).start()
        with pytest.raises(SignalInterrupt):
            model.call(agent_request)


def test_missing_key_or_extra_error_names_fix(agent_request, monkeypatch):
    assert "set OPENAI_API_KEY" in create_agent(AgentProfile("openai", "m")).call(agent_request).error
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(OrchestratorError, match="`llm` extra"):
        create_agent(AgentProfile("openai", "m")).call(agent_request)


class Answer(BaseModel):
    count: int


@pytest.mark.parametrize(
    "text", ['{"count": 2}', 'Here it is: {"count": 2}', 'First {x}.\n```json\n{\n"count": 2,\n"a":\n{}}\n```\nDone.']
)
def test_json_is_extracted_from_prose(text):
    assert parse_reply(text, Answer).count == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("I cannot.", "no JSON object"), ('{"a": {"count": 2}, ', "not valid JSON"), ('{"count": "x"}', "count: must be")],
)
def test_invalid_reply_error_names_problem(text, message):
    with pytest.raises(InvalidReplyError, match=message):
        parse_reply(text, Answer)
