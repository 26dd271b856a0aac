"""The paths of the files that the orchestrator manages, relative to the repository root."""

import re
from pathlib import Path

PLAN_DIRECTORY = "plan/current"
ARCHIVE_DIRECTORY = "plan/_archive"
OVERRIDES_DIRECTORY = "planifest-overrides"
CONFIG_FILE = f"{OVERRIDES_DIRECTORY}/orchestrator.yml"
TOGGLES_FILE = f"{OVERRIDES_DIRECTORY}/loop-toggles.yml"
APPROVALS_FILE = f"{PLAN_DIRECTORY}/.ratchet-approve"
PLAN_FILE = f"{PLAN_DIRECTORY}/plan.yml"
PLAN_HISTORY_FILE = f"{PLAN_DIRECTORY}/plan-history.jsonl"
PLAN_USAGE_FILE = f"{PLAN_DIRECTORY}/plan-spend.jsonl"
SKIPS_FILE = f"{PLAN_DIRECTORY}/.skips"
DECISIONS_DIRECTORY = f"{PLAN_DIRECTORY}/decisions"
RUN_MODE_FILE = "plan/.run-mode"
AUDIT_LOG_FILE = "plan/ratchet-audit-log.md"

PIPELINE_ID = "pipeline"  # The loop id of the pipeline's state file.
# Loops of these types consist of child loops, and call no agent themselves.
PARENT_LOOP_TYPES = ("plan", "pipeline")

# A loop id must be valid in a file name, a branch name and a ref.
LOOP_ID_PATTERN = re.compile(r"[A-Za-z0-9_](?:[A-Za-z0-9_-]|\.(?!\.|lock$|$)){0,99}")
_STATE_FILE_PATTERN = re.compile(r"plan/(?:current|_archive/[^/]+)/loop-state-([^/]+)\.md")
_MANAGED_FILES = (
    RUN_MODE_FILE,
    SKIPS_FILE,
    APPROVALS_FILE,
    AUDIT_LOG_FILE,
    PLAN_FILE,
    PLAN_HISTORY_FILE,
    PLAN_USAGE_FILE,
)


def get_state_path(loop_id: str, directory: str = PLAN_DIRECTORY) -> str:
    return f"{directory}/loop-state-{loop_id}.md"


def list_state_paths(root: Path) -> list[str]:
    """List the current state files on disk in the work tree at `root`."""
    return sorted(f"{PLAN_DIRECTORY}/{file.name}" for file in (root / PLAN_DIRECTORY).glob("loop-state-*.md"))


def parse_loop_id(path: str) -> str | None:
    """Return the loop id in `path`, or None if `path` is not a state file."""
    match = _STATE_FILE_PATTERN.fullmatch(path)
    return match[1] if match else None


def is_record_path(path: str) -> bool:
    """Return whether `path`, current or archived, records how the work was done and is not part of the work."""
    unarchived_path = re.sub(rf"^{ARCHIVE_DIRECTORY}/[^/]+/", f"{PLAN_DIRECTORY}/", path)
    return is_managed_path(unarchived_path) and not path.startswith(f"{OVERRIDES_DIRECTORY}/")


def is_managed_path(path: str) -> bool:
    """Return whether the orchestrator manages `path`, so that an agent's change to it is tampering."""
    return (
        path in _MANAGED_FILES
        or path.startswith((f"{OVERRIDES_DIRECTORY}/", f"{DECISIONS_DIRECTORY}/"))
        or parse_loop_id(path) is not None
    )


def get_decision_path(name: str) -> str:
    return f"{DECISIONS_DIRECTORY}/{name}.json"
