"""Rendering of a plan as a text tree and as a Mermaid flowchart."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from orchestrator.planning.plan.model import Group, Plan, Task, list_group_chain
from orchestrator.system.text import to_single_line

STATUS_SYMBOLS = {"pending": "○", "blocked": "⊘", "active": "◐", "escalated": "✗", "done": "✓"}
_FILL_COLORS = {"blocked": "#ddd", "active": "#cde4ff", "escalated": "#ffd4d4", "done": "#d3f2d9"}


def _list_group_members(plan: Plan) -> Mapping[str | None, list[Task | Group]]:
    """Map each group id, and None for the top level, to its members. A group has the position of its first task."""
    groups = {group.id: group for group in plan.groups}
    listed_group_ids = set()
    members: defaultdict[str | None, list[Task | Group]] = defaultdict(list)
    for task in plan.tasks:
        for group_id in list_group_chain(groups, task.group):
            if group_id not in listed_group_ids:
                listed_group_ids.add(group_id)
                members[groups[group_id].parent].append(groups[group_id])
        members[task.group].append(task)
    for group_id in sorted(groups.keys() - listed_group_ids):
        members[groups[group_id].parent].append(groups[group_id])
    return members


def render_tree(plan: Plan, statuses: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """Yield each line of the tree with its task's status from `statuses`, or with None for a group's line."""
    members = _list_group_members(plan)

    def render_group(group_id: str | None, indent: str) -> Iterator[tuple[str, str | None]]:
        for member in members[group_id]:
            is_last = member is members[group_id][-1]
            connector, child_indent = ("└─ ", "   ") if is_last else ("├─ ", "│  ")
            if isinstance(member, Group):
                yield f"{indent}{connector}{to_single_line(member.name)}", None
                yield from render_group(member.id, indent + child_indent)
                continue
            status = statuses[member.id]
            yield f"{indent}{connector}{_format_task_line(member, status)}", status

    return render_group(None, "")


def _format_task_line(task: Task, status: str) -> str:
    details = [status]
    if task.priority != "medium":
        details.append(task.priority)
    if task.dependencies:
        details.append(f"after {', '.join(task.dependencies)}")
    return f"{STATUS_SYMBOLS[status]} {task.id}: {to_single_line(task.name)} ({'; '.join(details)})"


def render_mermaid(plan: Plan, statuses: Mapping[str, str]) -> Iterator[str]:
    """Yield the lines of a Mermaid flowchart of `plan`, with nodes coloured by `statuses`."""
    members = _list_group_members(plan)
    # Node ids are numbered because a task id such as `end` is a Mermaid keyword.
    node_ids = {task.id: f"t{index}" for index, task in enumerate(plan.tasks)}

    def escape_label(text: str) -> str:
        return "".join(f"#{ord(char)};" if char in '"#<>&`' else char for char in to_single_line(text, 80))

    def render_group(group_id: str | None, indent: str) -> Iterator[str]:
        for member in members[group_id]:
            if isinstance(member, Group):
                yield f'{indent}subgraph g{plan.groups.index(member)}["{escape_label(member.name)}"]'
                yield from render_group(member.id, indent + "  ")
                yield f"{indent}end"
            else:
                style = f":::{statuses[member.id]}" if statuses[member.id] in _FILL_COLORS else ""
                label = escape_label(f"{member.id}: {member.name}")
                yield f'{indent}{node_ids[member.id]}["{label}"]{style}'

    yield "flowchart TD"
    yield from render_group(None, "  ")
    for task in plan.tasks:
        for dependency in task.dependencies:
            yield f"  {node_ids[dependency]} --> {node_ids[task.id]}"
    for status, fill_color in _FILL_COLORS.items():
        if status in statuses.values():
            yield f"  classDef {status} fill:{fill_color},color:#000"
