"""Lay out a plan's dependency graph. Templates draw it, so the attribute names are public.

Each task is placed one row below its lowest dependency. An edge that crosses a row gets a dummy node there, so that it
never passes behind a task.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from orchestrator.report.model import PlanView, TaskView

NODE_WIDTH = 216
NODE_HEIGHT = 54
GAP = 20
ROW_HEIGHT = 94
MARGIN = 6

# A task id and a row. In the task's row this is its box, and in lower rows the dummy node of its outgoing edges.
Slot = tuple[str, int]


@dataclass(frozen=True)
class Node:
    task: TaskView
    x: int
    y: int


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    nodes: tuple[Node, ...]
    edges: tuple[str, ...]  # SVG path data.
    node_width: int = NODE_WIDTH
    node_height: int = NODE_HEIGHT


def layout_graph(plan: PlanView) -> Graph:
    rows: dict[str, int] = {}
    for task in plan.tasks:
        rows[task.id] = max((rows[task_id] + 1 for task_id in task.dependencies), default=0)
    centers, width = _compute_centers(plan, rows)
    nodes = []
    edges = []
    for task in plan.tasks:
        row = rows[task.id]
        center = centers[task.id, row]
        nodes.append(Node(task, center - NODE_WIDTH // 2, _get_row_y(row)))
        for dependency in task.dependencies:
            x_positions = [centers[dependency, edge_row] for edge_row in range(rows[dependency], row)]
            edges.append(_format_edge_path(rows[dependency], [*x_positions, center]))
    last_row = max(rows.values(), default=0)
    height = _get_row_y(last_row) + NODE_HEIGHT + MARGIN
    return Graph(width, height, tuple(nodes), tuple(edges))


def _compute_centers(plan: PlanView, rows: dict[str, int]) -> tuple[dict[Slot, int], int]:
    """Return the horizontal center of each slot, and the width of the graph."""
    # For each row, and each slot in it: the ids of the slots in the row above that have an edge to it.
    predecessors: defaultdict[int, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for task in plan.tasks:
        predecessors[rows[task.id]][task.id] = task.dependencies
        for task_id in task.dependencies:
            for row in range(rows[task_id] + 1, rows[task.id]):
                predecessors[row][task_id] = (task_id,)

    centers: dict[Slot, int] = {}
    max_width = NODE_WIDTH + GAP
    for row, slots in sorted(predecessors.items()):
        slot_widths = {}
        barycenters = {}  # Sorting by the predecessors' mean position avoids most edge crossings.
        for task_id, predecessor_ids in slots.items():
            is_box = rows[task_id] == row
            slot_widths[task_id] = GAP + NODE_WIDTH if is_box else GAP
            predecessor_centers = [centers[predecessor_id, row - 1] for predecessor_id in predecessor_ids]
            barycenters[task_id] = fmean(predecessor_centers) if predecessor_centers else 0
        left_x = -sum(slot_widths.values()) // 2
        max_width = max(max_width, -2 * left_x)
        for task_id in sorted(slots, key=barycenters.__getitem__):
            centers[task_id, row] = left_x + slot_widths[task_id] // 2
            left_x += slot_widths[task_id]
    return {slot: center + max_width // 2 for slot, center in centers.items()}, max_width


def _get_row_y(row: int) -> int:
    return MARGIN + row * ROW_HEIGHT


def _format_edge_path(first_row: int, x_positions: list[int]) -> str:
    """Return the SVG path of an arrow that passes through `x_positions`, one for each row from `first_row`."""
    path = f"M{x_positions[0]} {_get_row_y(first_row) + NODE_HEIGHT}"
    for row, (start, end) in enumerate(pairwise(x_positions), first_row):
        middle_y = (_get_row_y(row) + NODE_HEIGHT + _get_row_y(row + 1)) // 2
        path += f"V{_get_row_y(row) + NODE_HEIGHT}C{start} {middle_y} {end} {middle_y} {end} {_get_row_y(row + 1) - 6}"
    return f"{path}v5m-4 -6l4 6l4 -6"
