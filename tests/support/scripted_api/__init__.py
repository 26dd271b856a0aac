"""A model API on 127.0.0.1 that answers from a script, in the wire format that each request used.

with ScriptedApi([CallTool("Bash", {"command": "ls"}), SendText("Listed.")]) as api:
    ...  # point a client at api.url
    assert "the prompt" in api.requests[0].text
    assert api.billed == REPLY_USAGE * 2
"""

from tests.support.scripted_api.script import REPLY_USAGE, CallTool, Fail, Prices, SendText, Step, Usage
from tests.support.scripted_api.server import Request, ScriptedApi

__all__ = ["REPLY_USAGE", "CallTool", "Fail", "Prices", "Request", "ScriptedApi", "SendText", "Step", "Usage"]
