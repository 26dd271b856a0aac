format: 1
agent: sh agent.sh
check: sh check.sh
planner: {agent: cat draft.json}
