"""Lock a checkout for one loop, and open the resources that are held under that lock."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from orchestrator.config.settings import Config
from orchestrator.loop.control import LoopControl, SharedLimit
from orchestrator.loop.turn import TurnRunner
from orchestrator.runtime import record_files
from orchestrator.runtime.fallback import FallbackChain
from orchestrator.runtime.sandbox_defaults import is_sandbox_needed
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.layout import OVERRIDES_DIRECTORY, PLAN_DIRECTORY
from orchestrator.state.model import LoopState
from orchestrator.store.agent_repository import rebuild_agent_repository
from orchestrator.store.events import Event, Listener, Notice, build_orphans_notice, redact_event
from orchestrator.store.journal import Journal
from orchestrator.store.state_file import StateFile
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.fast_forward import roll_back_fast_forward
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.stale_locks import clear_stale_locks
from orchestrator.system.git.worktree import WorkTree
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.process.supervisor import Supervisor
from orchestrator.system.relocation import Relocation
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.templates import Templates
from orchestrator.workspace.lifecycle import rescue_checkout_commits
from orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class LoopSession:
    """One process's exclusive access to one loop in one checkout.

    `open_session` returns a session that can read and commit records. To run agents and checks, use the session that
    `configure_environment` returns.
    """

    repo: Repo
    workspace: Workspace
    journal: Journal
    supervisor: Supervisor
    control: LoopControl
    templates: Templates
    secrets: SecretMasker
    listener: Listener
    agent_environments: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By the agent's name.
    fallback_chain: FallbackChain = field(default_factory=FallbackChain)

    @property
    def state_file(self) -> StateFile:
        return self.workspace.state_file

    @property
    def state(self) -> LoopState:
        """The state as last committed."""
        return self.state_file.state

    @property
    def log_directory(self) -> Path:
        return self.repo.get_log_directory(self.state_file.loop_id)

    @property
    def relocation(self) -> Relocation:
        """The mapping from paths in the user's checkouts to this one. It is empty in the main checkout."""
        return Relocation(self.repo.root, self.repo.source_roots)

    @property
    def turn_runner(self) -> TurnRunner:
        return TurnRunner(self.workspace, self.journal, self.control, self.secrets, self.emit)

    def emit(self, event: Event) -> None:
        """Send `event` to the listener, with its secrets redacted."""
        self.listener(redact_event(event, self.secrets))

    def get_log_path(self, state: LoopState, name: str) -> Path:
        """Return the path of the log file `name` for the current iteration of `state`."""
        return self.log_directory / f"{state.iteration}-{name}"

    def configure_environment(self, definition: LoopDefinition, config: Config) -> Self:
        """Return a session whose commands get the agents' environments, the secrets and the sandbox of `definition`."""
        agent_environments = {name: agent.build_environment() for name, agent in config.agents.items()}
        agent_variables: dict[str, str] = {}
        for name in definition.agents:
            agent_variables |= agent_environments.get(name, {})
        secret_names = (*definition.secrets, config.planner.key_env)
        secrets = SecretMasker(os.environ, secret_names, agent_variables, self.secrets.dotenv_variables)
        self.state_file.secrets = secrets
        session = replace(
            self,
            workspace=self.workspace.replace_secrets(secrets),
            supervisor=copy(self.supervisor),
            secrets=secrets,
            agent_environments=agent_environments,
        )
        session.supervisor.redact_log = secrets.redact_secrets
        if is_sandbox_needed(definition):
            from orchestrator.runtime.sandbox_policy import SandboxPolicyBuilder

            agent_keys = (name for agent in config.agents.values() for name in agent.list_secret_variables())
            key_variables = (config.planner.key_env, *agent_keys)
            builder = SandboxPolicyBuilder(self.repo, definition, key_variables, session.emit)
            session.supervisor.wrap_command = builder.wrap_command
        return session

    def reload_state(self) -> None:
        """Read the state file and the checkout again, after the caller has moved the branch."""
        self.state_file.reload()
        self.workspace.take_snapshot()


@contextmanager
def open_session(
    repo: Repo,
    loop_id: str,
    emit: Listener,
    cancellation: Cancellation | None = None,
    *,
    holds_lock: bool = False,
    excluded_variables: Collection[str] = (),
    shared_limit: SharedLimit | None = None,
    max_calls: int | None = None,
    waits_for_quota: bool = True,
) -> Iterator[LoopSession]:
    """Lock the checkout `repo`, clean up after any killed runner, and yield the session of `loop_id`.

    `holds_lock` is for a pipeline's child loop, whose caller has the lock. `excluded_variables` are removed from the
    environment of every child process. The other keyword parameters are those of `LoopControl`.
    """
    cancellation = cancellation or Cancellation()
    with nullcontext() if holds_lock else locks.hold_lock(repo.private_directory, loop_id):
        journal = Journal(repo, loop_id)
        if not holds_lock and (orphan_count := journal.terminate_orphans()):
            emit(build_orphans_notice(orphan_count))
        clear_stale_locks(repo)
        roll_back_fast_forward(repo)
        repo.require_ready()
        _require_plan_directory(repo)
        rescue_checkout_commits(repo, emit)
        rebuild_agent_repository(repo)
        supervisor = Supervisor(cancellation, journal.record_child)
        supervisor.excluded_variables = excluded_variables
        stop_file = locks.get_stop_file(repo.private_directory)
        control = LoopControl(loop_id, cancellation, stop_file, shared_limit, max_calls, waits_for_quota)
        with journal.run_watchdog(supervisor.mark):
            repo.get_log_directory(loop_id).mkdir(parents=True, exist_ok=True)
            record_files.restore_record_files(repo)
            templates = Templates(repo.root)
            tree = WorkTree(repo, tracked_globs=("/plan", f"/{OVERRIDES_DIRECTORY}"))
            entry = journal.read_entry_for_branch(tree.current.branch)
            state_file = StateFile(tree, loop_id, templates, anchor=entry.initial_snapshot.head if entry else None)
            secrets = state_file.secrets
            supervisor.redact_log = secrets.redact_secrets
            workspace = Workspace.create(tree, state_file, secrets)
            session = LoopSession(repo, workspace, journal, supervisor, control, templates, secrets, emit)
            _restore_state_file(session)
            try:
                yield session
            finally:
                rebuild_agent_repository(repo)


def _require_plan_directory(repo: Repo) -> None:
    for path in ("plan", PLAN_DIRECTORY):
        if os.path.lexists(repo.root / path) and not (repo.root / path).is_dir():
            raise OrchestratorError(
                f'"{path}" is a file, and loops keep their state files in the directory {PLAN_DIRECTORY}/.',
                f"rename it, as with `git mv {path} {path}.txt`, and commit that.",
            )


def _restore_state_file(session: LoopSession) -> None:
    """Make the state file on disk match the committed one. A backup is kept unless it was only reformatted."""
    state_file, workspace = session.state_file, session.workspace
    if state_file.is_intact():
        return
    if state_file.is_only_reformatted():
        state_file.restore()
        workspace.take_snapshot()
        return
    file_existed = (session.repo.root / state_file.path).exists()
    backup_ref = workspace.revert_paths([], "state", workspace.current)  # Every revert restores the state file.
    message = f"Restored {state_file.path} from git."
    session.emit(Notice(f"{message} The previous content is saved at {backup_ref}." if file_existed else message))
