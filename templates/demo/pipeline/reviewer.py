"""The pipeline demo's scripted reviewer, which reads the feature's documents and quotes them as evidence."""

import json
import re
import shlex
import sys

from script_support import LOOP_ID, PLAN_DIRECTORY, kill_runner_once, write_result

GREETING_PATH = PLAN_DIRECTORY / "requirements/req-002-greet.md"
PROBES = {
    "req-001-health#1": {"request": {"path": "/health"}, "contains": "ok"},
    "req-002-greet#1": {"request": {"path": "/greet?name=Ada"}, "contains": "Hello, Ada"},
    "req-002-greet#2": {"request": {"path": "/greet"}, "status": 400},
}

prompt = sys.stdin.read()
write_result()
reply: dict[str, object]
if LOOP_ID == "verify_by_execution":
    kill_runner_once("p4")
    probes = [{"criterion": name, **probe} for name, probe in PROBES.items() if name in prompt]
    reply = {"service": f"{shlex.quote(sys.executable)} app.py", "probes": probes}
elif LOOP_ID.startswith("reversal"):
    assessment = {"real_blocker": True, "classification": "additive", "reason": "The missing name is not covered."}
    reply = {**assessment, "owner": str(GREETING_PATH), "file": str(GREETING_PATH), "quote": "GET /greet?name=Ada"}
else:
    evidence = {"file": str(PLAN_DIRECTORY / "design.md"), "quote": "a health check, a greeting"}
    items = [{"rubric": name, "holds": True, **evidence} for name in re.findall(r"^- `([\w-]+)`:", prompt, re.M)]
    if GREETING_PATH.exists() and "friendly" in GREETING_PATH.read_text():
        fault = {"file": str(GREETING_PATH), "quote": "The greeting is friendly", "problem": "Nobody can observe that."}
        items[0] = {"rubric": "testable", "holds": False, "rewrite": True, **fault}
    reply = {"verdict": "approve" if all(item["holds"] for item in items) else "reject", "items": items}
print(json.dumps(reply))
