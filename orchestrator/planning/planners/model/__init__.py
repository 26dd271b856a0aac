"""The model planner: a model writes a draft, which is converted to operations or rejected with an error."""
