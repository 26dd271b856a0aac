"""Carry a blocked task's changes over to the loop that reruns the task after a reversal."""

import os

from orchestrator.agents.protocol import Reply
from orchestrator.loop.protocols import StepContext
from orchestrator.planning.plan.progress import RETIRED_REF_PREFIX, load_task_loops
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.state.definition import LoopDefinition
from orchestrator.store.events import Notice
from orchestrator.store.locations import find_loop_branch
from orchestrator.system.git.command import GitError


class CarryoverStrategy(CheckStrategy):
    """Apply the blocked loop's changes inside the turn, so that the guard and the proof cover them too."""

    def act(self, step: StepContext) -> Reply:
        has_changes = any(record.changed_paths for record in step.state.records)
        if not has_changes and (revision := self._find_blocked_revision(step.state.definition)):
            self._apply_changes(revision)
        return super().act(step)

    def _find_blocked_revision(self, definition: LoopDefinition) -> str | None:
        """Return the branch or retired commit of the latest other blocked loop for the task in `definition`."""
        repo = self.session.repo
        plan_id = definition.id.partition(".")[0]
        states, _ = load_task_loops(repo, plan_id, "HEAD")
        blocked_states = [
            state
            for state in states.values()
            if state.definition.context.task_id == definition.context.task_id
            and state.stop_rule == "blocked"
            and state.definition.id != definition.id
        ]
        if not blocked_states:
            return None
        loop_id = max(blocked_states, key=lambda state: state.last_record.time).definition.id
        return find_loop_branch(repo, loop_id) or repo.git.resolve_object(RETIRED_REF_PREFIX + loop_id)

    def _apply_changes(self, revision: str) -> None:
        """Apply the changes outside `plan/` that `revision` made since its merge base with HEAD."""
        repo = self.session.repo
        base = repo.git("merge-base", "HEAD", revision)
        paths = [path for path in repo.list_changed_paths(base, revision) if not path.startswith("plan/")]
        if not paths:
            return
        patch = repo.git("diff-tree", "-r", "--patch", "--binary", "--no-renames", base, revision, "--", *paths)
        try:
            repo.git("apply", "--whitespace=nowarn", stdin=os.fsencode(patch) + b"\n")
        except GitError:
            message = f"The task's previous changes no longer apply, so it starts without them. They are at {revision}."
            self.session.emit(Notice(message))
