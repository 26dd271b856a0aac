import re

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.report.graph import NODE_HEIGHT, NODE_WIDTH, layout_graph
from orchestrator.report.model import PlanView, TaskView


@given(st.lists(st.sets(st.integers(0, 11)), max_size=12))
def test_edges_avoid_nodes_and_stay_within_bounds(candidate_sets):
    dependencies = [
        tuple(f"t{other}" for other in candidates if other < index) for index, candidates in enumerate(candidate_sets)
    ]
    tasks = tuple(TaskView(f"t{index}", "", "pending", names, None) for index, names in enumerate(dependencies))

    graph = layout_graph(PlanView("p", "", None, tasks))

    assert len(graph.edges) == sum(map(len, dependencies))
    assert all(0 <= node.x <= graph.width - NODE_WIDTH for node in graph.nodes)
    # Curves lie between rows, so only the vertical segments could cross a box.
    for edge in graph.edges:
        for x, top, bottom in (map(int, match) for match in re.findall(r"(\d+) (\d+)V(\d+)", edge)):
            nodes_in_range = [node for node in graph.nodes if top < node.y + NODE_HEIGHT and node.y < bottom]
            assert 0 < x < graph.width
            assert not any(node.x <= x <= node.x + NODE_WIDTH for node in nodes_in_range)
