"""Heuristics that detect code which was added to make a check pass without implementing the behaviour."""
