"""Read a committed plan, and derive each task's status from its loop."""

from collections.abc import Mapping, Sequence

from orchestrator.config.schema import validate_document
from orchestrator.config.yaml_file import parse_yaml
from orchestrator.planning.plan.files import PlanFile
from orchestrator.planning.plan.graph import sort_topologically
from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.progress import compute_task_digest
from orchestrator.report.model import PlanView, TaskView
from orchestrator.report.sources import LoopSource, get_archive_name, get_loop_status
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo


def read_plan_view(repo: Repo, path: str, sources: Sequence[LoopSource]) -> PlanView | None:
    """Read the plan at `path` in HEAD, or return None if there is none.

    Statuses come from `sources`, because the plan executor sees neither the archive nor remote branches.
    """
    content = repo.read_committed_file("HEAD", path)
    if not content:
        return None
    document = parse_yaml(decode_text(content), path)
    plan = PlanFile(validate_document(Plan, document), document).require_valid_plan()
    directory = path.rpartition("/")[0]
    loops_by_task = {}
    for source in sources:
        is_task_of_plan = source.directory == directory and source.id.startswith(f"{plan.id}.")
        if is_task_of_plan and get_loop_status(source, sources) != "closed":
            context = source.state.definition.context
            loops_by_task[context.task_id, context.task_digest] = source
    tasks = plan.by_id()
    task_views: dict[str, TaskView] = {}
    for task_id in sort_topologically(plan):
        task = tasks[task_id]
        loop = loops_by_task.get((task_id, compute_task_digest(plan, task)))
        anchor = loop.anchor if loop else None
        task_views[task_id] = TaskView(
            task_id, task.name, _get_task_status(task, loop, task_views), task.dependencies, anchor
        )
    return PlanView(plan.id, plan.goal, get_archive_name(directory), tuple(task_views.values()))


def _get_task_status(task: Task, loop: LoopSource | None, task_views: Mapping[str, TaskView]) -> str:
    if task.done:
        return "done"
    if loop:
        return loop.state.status
    if any(task_views[task_id].status in ("escalated", "blocked") for task_id in task.dependencies):
        return "blocked"
    return "pending"
