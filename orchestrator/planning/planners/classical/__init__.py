"""The classical planner, which uses no model: it finds a sequence of operators, then relaxes it to a partial order."""
