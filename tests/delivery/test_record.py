"""The stored keys of `delivery.json`."""

import json

import pytest

from orchestrator.delivery import record
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo

REF = "refs/orchestrator/records/fix-1"


def store_record(project, content):
    project.commit({"delivery.json": content})
    project.git("update-ref", REF, "HEAD")


@pytest.fixture
def stored_json(project):
    commit = project.git("rev-parse", "HEAD")
    return {
        "format": 1,
        "name": "fix-1",
        "id": "fix",
        "state_file": "plan/current/loop-state-fix.md",
        "tip": commit,
        "base": None,
        "branch": "fix",
        "commits": [commit],
        "ours": [commit],
        "proof": {
            "doubts": ["doubt"],
            "doubt_kinds": [],
            "evidence": ["test_fixed"],
            "flaky": ["test_flaky"],
            "excused": ["test_excused"],
            "start": "base-tree",
            "tree": "head-tree",
            "uncommitted": ["test_new.py"],
            "has_test_results": True,
        },
        "follow_ups": [{"id": "fix-1-fix-1", "tip": commit}],
        "pull_request": "https://example.invalid/pull/1",
        "trees": [project.git("rev-parse", "HEAD^{tree}")],
        "start": commit,
        "base_branch": "release",
        "in_place": True,
        "key_of_later_release": {"nested": [1]},
    }


def test_record_round_trips_known_and_unknown_keys(project, stored_json):
    store_record(project, json.dumps(stored_json))
    with Repo.discover(project.root) as repo:
        delivery = record.read_delivery(repo, REF)
        project.git("update-ref", "-d", REF)
        record.write_delivery(repo, delivery, {})

    assert list(delivery.unknown_fields) == ["key_of_later_release"]
    assert json.loads(project.git("show", f"{REF}:delivery.json")) == stored_json


@pytest.mark.parametrize("content", ["{", "[]", "{}", '{"tip": 1}'])
def test_invalid_record_is_rejected(project, content):
    store_record(project, content)

    with Repo.discover(project.root) as repo, pytest.raises(OrchestratorError, match="cannot be read"):
        record.read_delivery(repo, REF)


def test_record_of_newer_format_is_rejected(project, stored_json):
    store_record(project, json.dumps({**stored_json, "format": 2}))

    with Repo.discover(project.root) as repo, pytest.raises(OrchestratorError, match="has format 2"):
        record.read_delivery(repo, REF)
