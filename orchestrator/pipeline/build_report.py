"""P8: a report on how a feature was built, computed from the loop records without a model call."""

from orchestrator.config.settings import format_commit_message
from orchestrator.state import record_text
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.model import LoopState
from orchestrator.state.runlog import escape_inline
from orchestrator.state.view import StateView, View
from orchestrator.store.catalog import LoopCatalog
from orchestrator.system import locks
from orchestrator.system.git.repo import Repo
from orchestrator.system.templates import Templates


def _format_usage_view(view: View) -> str:
    usage = ResourceUsage(view.cost_usd, view.tokens, view.seconds, view.unpriced, view.estimated)
    return record_text.format_total_usage(usage)


def write_build_report(repo: Repo, pipeline: LoopState, directory: str) -> str:
    """Write and commit the build report in the archive `directory`, unless it exists. Return its path."""
    path = f"{directory}/build-report.md"
    if repo.read_committed_file("HEAD", path) is not None:
        return path
    states = LoopCatalog(repo).read_states("HEAD", directory=directory).values()
    loops = sorted((state for state in states if state.iteration), key=lambda state: state.armed_record.time)
    text = Templates(repo.root).render(
        "build-report.md.j2",
        pipeline=StateView(pipeline),
        loops=[StateView(state) for state in loops],
        notes=[record.reason for record in pipeline.records if record.kind == "Note"],
        spend=_format_usage_view,
        inline=escape_inline,
    )
    with locks.hold_lock(repo.private_directory, pipeline.definition.id):
        repo.write_file(path, text)
        repo.commit_paths(format_commit_message(repo.root, "docs: assess the build"), [path], new_paths=[path])
    return path
