"""Run a fleet on a real Temporal server, and collect its workflow histories."""

import asyncio
import base64
import json

from temporalio.client import Client

from tests.formats.surface import describe_shape
from tests.formats.tours import InterfaceRecorder
from tests.support.cluster import Cluster
from tests.support.project import CHECK, FIX_ONE, wait_until

REMOTES = "file:///remotes/"  # Rewritten by `url.*.insteadOf`, so that no history contains a real path.
AGENT = f"""{FIX_ONE}; echo '{{"cost_usd": 0.5}}' > "$ORCHESTRATOR_RESULT_FILE" """
WORKFLOWS = {
    "extended": f"orchestrator:validate:{REMOTES}extended.git",
    "closed": f"orchestrator:validate:{REMOTES}closed.git",
    "waiting": f"orchestrator:alone:{REMOTES}waiting.git",
    "purse": "orchestrator-purse:validate",
    "metered": f"orchestrator:metered:{REMOTES}metered.git",
    "budget": "orchestrator-budget:metered",
}


def run_fleet(project):
    """Return the interface entries, and the events of each workflow in `WORKFLOWS`.

    `extended` reaches its cap, exhausts a version 1 budget, and is extended. `closed` is rejected by that budget, and
    closed. `waiting` has no total budget, and stays escalated. `metered` exhausts a current budget, and is extended.
    """
    project.git("config", "--global", f"url.{project.external_directory}/.insteadOf", REMOTES)
    for name in ("extended", "closed", "waiting", "metered"):
        project.git("clone", "--quiet", "--bare", ".", f"../{name}.git")
    recorder = InterfaceRecorder(project)

    with Cluster(project) as cluster:

        def submit_job(name, *flags, when):
            job = ["--repo", f"{REMOTES}{name}.git", "--agent", AGENT, "--check", CHECK, "--wait", *flags]
            recorder.record_json("fleet submit", *cluster.server_flag, *job, when=when)

        shared_flags = ("--cap", "2", "--max-cost", "9", "--max-total-cost", "1")
        cluster.start_worker("worker")
        asyncio.run(_start_budget_v1(cluster.server_flag[1]))
        submit_job("extended", *shared_flags, when="at the cap")
        submit_job("closed", *shared_flags, when="with the total spent")
        submit_job("waiting", "--id", "alone", "--cap", "1", when="at the cap")
        wait_until(lambda: len(cluster.run_cli("status", "--json").json) == 3)
        recorder.record_json("fleet status", *cluster.server_flag)

        closed = cluster.run_cli("close", "validate", "--repo", f"{REMOTES}closed.git")
        recorder.record_exit_code("fleet close", closed.exit_code)
        extend_flags = ("--cap", "3", "--max-total-cost", "5", "--reason", "once more")
        extended = cluster.run_cli("extend", "validate", "--repo", f"{REMOTES}extended.git", *extend_flags)
        recorder.record_exit_code("fleet extend", extended.exit_code)
        submit_job("extended", *shared_flags, when="once it is extended")

        metered_flags = ("--id", "metered", "--max-total-cost", "1")
        submit_job("metered", *metered_flags, when="with the total spent")
        wait_until(lambda: cluster.run_cli("status", "metered", "--json").json)
        result = cluster.run_cli("extend", "metered", "--max-total-cost", "5", "--reason", "once more")
        assert result.exit_code == 0, result.text
        histories = asyncio.run(asyncio.wait_for(_fetch_histories(cluster.server_flag[1]), 60))

    for events in histories.values():
        recorder.entries.update(_describe_messages(events))
    return recorder.entries, histories


def decode_payloads(value):
    """Yield the base64-encoded JSON documents nested in `value`."""
    if isinstance(value, dict) and "metadata" in value and "data" in value:
        yield json.loads(base64.b64decode(value["data"]))
    elif isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        for child in children:
            yield from decode_payloads(child)


async def _start_budget_v1(address):
    """Start the budget workflow as release 0.1.0 did. Later submissions with its loop id must use it."""
    client = await Client.connect(address)
    ledger = {"budget": 1.0, "spent": {}, "dearest": None, "unmetered": False, "waiting": [], "in_flight": []}
    await client.start_workflow("orchestrator.purse", ledger, id=WORKFLOWS["purse"], task_queue="orchestrator")


async def _fetch_histories(address):
    client = await Client.connect(address)
    handles = {name: client.get_workflow_handle(workflow) for name, workflow in WORKFLOWS.items()}
    await handles["extended"].result()
    await handles["closed"].result()
    await handles["metered"].result()
    return {name: (await handle.fetch_history()).to_json_dict()["events"] for name, handle in handles.items()}


def _describe_messages(events):
    """Yield the name and the input fields of each workflow, activity, signal and update in `events`."""
    for event in events:
        (attributes,) = (value for key, value in event.items() if key.endswith("Attributes"))
        if name := _get_message_name(attributes):
            yield f"{name}: is used"
            for payload in decode_payloads(attributes.get("input") or attributes.get("acceptedRequest")):
                yield from describe_shape(name, payload)
        for key, payload in attributes.get("memo", {}).get("fields", {}).items():
            yield from describe_shape("the memo", next(decode_payloads(payload), None), f".{key}")


def _get_message_name(attributes):
    if "workflowType" in attributes:
        return f"the workflow {attributes['workflowType']['name']}"
    if "activityType" in attributes:
        return f"the activity {attributes['activityType']['name']}"
    if "signalName" in attributes:
        return f"the signal {attributes['signalName']}"
    if "acceptedRequest" in attributes:
        return f"the update {attributes['acceptedRequest']['input']['name']}"
    return None
