"""A newer worker takes over a workflow by replaying its history, so the replay must issue the same commands."""

import asyncio
import json

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from orchestrator.fleet.converter import DATA_CONVERTER
from orchestrator.fleet.worker import WORKFLOW_RUNNER
from tests.formats import fleet
from tests.formats.snapshots import RELEASES
from tests.formats.surface import find_breaking_changes, get_workflow_definitions, read_pinned_entries


@pytest.mark.parametrize("name", fleet.WORKFLOWS)
def test_stored_history_replays(release, name):
    file = release / "histories" / f"{name}.json"
    if not file.exists():
        pytest.skip(f"the workflow {name} is newer than release {release.name}")
    stored = json.loads(file.read_text())
    history = WorkflowHistory.from_json(stored["workflowId"], {"events": stored["events"]})
    workflows = [definition.cls for definition in get_workflow_definitions().values()]
    replayer = Replayer(workflows=workflows, workflow_runner=WORKFLOW_RUNNER, data_converter=DATA_CONVERTER)

    result = asyncio.run(replayer.replay_workflow(history))

    assert result.replay_failure is None


@pytest.mark.fleet
def test_fleet_keeps_released_names_exit_codes_and_fields(project):
    entries, _ = fleet.run_fleet(project)

    for release in RELEASES:
        assert find_breaking_changes(read_pinned_entries(release, "fleet"), entries) == [], release.name
