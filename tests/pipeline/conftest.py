"""Fixtures, sample documents and a scripted reviewer for the pipeline tests."""

import json
import shlex
import shutil
import sys

import pytest

from orchestrator.system.resources import get_data_directory
from tests.support.project import Project

DEMO_DIRECTORY = get_data_directory("templates") / "demo" / "pipeline"
DEMO_AGENT, DEMO_REVIEWER = (
    shlex.join([sys.executable, "-SB", str(DEMO_DIRECTORY / name)]) for name in ("maker.py", "reviewer.py")
)
TOGGLES = "planifest-overrides/loop-toggles.yml"
REQUIREMENT = "plan/current/requirements/req-001-sum.md"
DOCUMENTS = {
    "plan/current/design.md": "# Design\n\nUS-001 adds numbers.\n\n## Scope\n\n- In: sums\n- Out: products\n",
    REQUIREMENT: "# Sum\n\n**Source:** US-001\n\n## Acceptance Criteria\n\n- [ ] One and one make two\n",
}


@pytest.fixture
def demo_project(tmp_path):
    """A repository that contains the pipeline demo's project."""
    with Project.create(tmp_path, files=None) as project:
        shutil.copytree(DEMO_DIRECTORY / "project", project.root, dirs_exist_ok=True)
        project.git("add", ".")
        project.git("commit", "-qm", "Start")
        yield project


def create_reviewer(project, *replies, side_effect=":"):
    """Create a reviewer that prints `replies` in order, then repeats the last. Each call first runs `side_effect`."""
    for number in range(1, 10):
        reply = replies[min(number, len(replies)) - 1]
        (project.external_directory / f"reply-{number}").write_text(
            reply if isinstance(reply, str) else json.dumps(reply)
        )
    return project.create_agent(f"{side_effect}; cat $OUT/reply-$(wc -l < $OUT/reviewer-calls | tr -d ' ')", "reviewer")
