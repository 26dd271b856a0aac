"""The `run` use case: find the loop that a goal refers to, choose its checkout, and start or resume it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile

from orchestrator.config.settings import Config, Settings, load_config
from orchestrator.config.toggles import check_toggle
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.definition import DEFAULT_RUN_CAP, build_run_definition
from orchestrator.runtime.launcher import LoopOptions, run_loop
from orchestrator.runtime.telemetry import attach_telemetry
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.store import private_commands
from orchestrator.store.catalog import LoopCatalog, generate_numbered_ids
from orchestrator.store.events import Listener, Notice
from orchestrator.store.locations import StateFileLocation, get_branch_prefix
from orchestrator.store.loop_names import build_name_context, derive_loop_name
from orchestrator.store.worktrees import check_out_loop
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.workspace.lifecycle import clean_up_worktrees, open_loop_worktree


@dataclass(frozen=True)
class RunRequest:
    """A `run` command, resolved against the config files and the existing loops."""

    repo: Repo
    config: Config
    goal: str | None
    cli_settings: Settings
    settings: Settings  # `cli_settings` merged onto the config files.
    default_cap: int
    produces_branch: bool  # Whether the work will be delivered as a branch, which makes isolation the default.
    name: str
    loop_id: str  # `name`, with a numeric suffix if loops of that name have already ended.
    existing_loop: StateFileLocation | None  # The unfinished loop to resume, if there is one.

    def check_toggle(self) -> bool:
        """Raise OrchestratorError if the loop's toggle is off. Return whether it is set to report-only."""
        return check_toggle(self.repo.root, self.name, is_armed=self.existing_loop is not None)

    def build_definition(self) -> LoopDefinition:
        """Return the definition with which a new loop would be armed."""
        configured_goal = self.config.loops[self.name].goal if self.name in self.config.loops else None
        branch_ref = self.repo.get_branch_ref()
        start_branch = branch_ref and branch_ref.removeprefix("refs/heads/")
        context = replace(build_name_context(self.loop_id, self.name), start_branch=start_branch)
        defaults = LoopDefinition(
            self.loop_id,
            self.goal or configured_goal or "",
            cap=self.default_cap,
            worktree=self.produces_branch and self.repo.get_head() is not None,
            context=context,
        )
        return build_run_definition(self.repo, defaults, self.settings, self.config, self.check_toggle())

    def find_completed_loop(self) -> StateFileLocation | None:
        """Return the previous loop with this name and goal, if it is done and nothing was committed since.

        In that case the user is repeating the command, and no new loop is needed.
        """
        if self.existing_loop:
            return None
        previous_ids = list(takewhile(lambda loop_id: loop_id != self.loop_id, generate_numbered_ids(self.name)))
        loop = LoopCatalog(self.repo).list_loops().get(previous_ids[-1]) if previous_ids else None
        state = loop.read_committed_state() if loop else None
        if loop is None or state is None or state.status != "done" or self.goal not in (None, state.definition.goal):
            return None
        final_commit = loop.repo.git("log", "-1", "--format=%H", loop.rev or "HEAD", "--", loop.path)
        return loop if self.repo.is_ancestor(self.resolve_base(), final_commit) else None

    def resolve_base(self) -> str:
        """Return the revision that an isolated checkout starts from. Raise OrchestratorError if `base` is unknown."""
        return self.repo.resolve_branch(self.settings.base) if self.settings.base else "HEAD"


def resolve_run_request(
    repo: Repo,
    goal: str | None,
    cli_settings: Settings,
    default_cap: int = DEFAULT_RUN_CAP,
    *,
    produces_branch: bool = False,
) -> RunRequest:
    """Load the config of `repo`, and find the loop that `goal` and `cli_settings` refer to."""
    config = load_config(repo.root)
    name = cli_settings.id or config.id or derive_loop_name(repo, goal, cli_settings.dir, config.loops)
    settings = cli_settings.merge_onto(config.get_loop_settings(name))
    loop_id, existing_loop = LoopCatalog(repo).find_current_loop(name, include_remote=bool(settings.worktree))
    return RunRequest(
        repo, config, goal, cli_settings, settings, default_cap, produces_branch, name, loop_id, existing_loop
    )


def execute_run(
    request: RunRequest, listener: Listener, cancellation: Cancellation, excluded_variables: tuple[str, ...] = ()
) -> tuple[LoopState | None, Repo]:
    """Run the loop of `request` until it stops. Return its state, which is None if there was no work, and checkout."""
    private_commands.save_commands(request.repo, request.settings)
    with attach_telemetry(request.repo, request.config.telemetry, listener) as emit:
        options = LoopOptions(
            CheckStrategy,
            emit,
            cancellation,
            request.cli_settings,
            request.goal,
            config=request.config,
            excluded_variables=excluded_variables,
        )
        clean_up_worktrees(request.repo, listener)
        with _open_checkout(request, listener) as checkout:
            return run_loop(options, checkout, request.loop_id, request.build_definition), checkout


@contextmanager
def _open_checkout(request: RunRequest, emit: Listener) -> Iterator[Repo]:
    repo = request.repo
    if request.existing_loop:
        yield check_out_loop(request.existing_loop).repo
        return
    base = request.resolve_base()
    if not request.build_definition().worktree:
        yield repo
    else:
        with open_loop_worktree(repo, request.loop_id, emit, base) as worktree:
            emit(Notice(f"Working in {worktree.root}, on the branch {get_branch_prefix(repo)}{request.loop_id}."))
            yield worktree
