"""Run a loop's setup command in a temporary checkout, to rebuild and install what the change made stale."""

import os
from pathlib import Path

from orchestrator.runtime.session import LoopSession
from orchestrator.state.definition import LoopDefinition
from orchestrator.store.events import CheckStarted, Notice
from orchestrator.system.process.supervisor import Command
from orchestrator.system.relocation import Relocation


def rerun_setup_command(
    session: LoopSession, definition: LoopDefinition, relocation: Relocation, log_path: Path
) -> None:
    """Run `definition.setup` in `relocation.root`. A failure is only a notice: the proof reports what is missing."""
    if definition.setup is None:
        return
    session.emit(CheckStarted("the set-up command on a fresh checkout"))
    env = relocation.build_environment(os.environ)
    if not any(relocation.root.glob("*/pyvenv.cfg")):
        # Otherwise `pip install -e .` would point an environment of the user's at this temporary checkout.
        env["PIP_DRY_RUN"] = "1"
    command_line = relocation.translate_paths(session.secrets.unmask_text(definition.setup))
    result = session.supervisor.run_command(
        Command(command_line, relocation.root, definition.timeout, env, log=log_path, merge_stderr=True)
    )
    if result.exit_code != 0:
        session.emit(Notice(f"  The set-up command {result.description} on a fresh checkout: see {log_path}."))
