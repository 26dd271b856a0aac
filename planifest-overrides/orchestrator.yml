# We run on ourselves: `orchestrator run "your goal"` in this checkout.
format: 1

agent: claude
check:
  - make test
  - make lint
setup: make .venv/.ready

cap: 5
max_cost: 10
