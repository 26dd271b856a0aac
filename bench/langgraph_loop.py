"""The shell loop's work as a LangGraph graph with a SQLite checkpointer. Arguments: AGENT CHECK ITERATIONS."""

import subprocess
import sys
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

AGENT = sys.argv[1]
CHECK = sys.argv[2]
ITERATIONS = int(sys.argv[3])


class GraphState(TypedDict):
    iteration: int
    output: str


def run_agent(state: GraphState) -> dict[str, int]:
    subprocess.run(AGENT, shell=True, input=state["output"], text=True, check=False)
    return {"iteration": state["iteration"] + 1}


def check_and_commit(state: GraphState) -> dict[str, str]:
    output = subprocess.run(CHECK, shell=True, capture_output=True, text=True, check=False).stdout
    subprocess.run(["git", "add", "--all"], check=True)
    subprocess.run(["git", "commit", "--quiet", "-m", f"Iteration {state['iteration']}"], check=True)
    return {"output": output}


graph = StateGraph(GraphState).add_node(run_agent).add_node(check_and_commit)
graph.add_edge(START, "run_agent").add_edge("run_agent", "check_and_commit")
graph.add_conditional_edges("check_and_commit", lambda state: "run_agent" if state["iteration"] < ITERATIONS else END)
with SqliteSaver.from_conn_string(".git/checkpoints.db") as saver:
    settings = {"configurable": {"thread_id": str(id(graph))}, "recursion_limit": 10_000}
    graph.compile(checkpointer=saver).invoke({"iteration": 0, "output": ""}, settings)
