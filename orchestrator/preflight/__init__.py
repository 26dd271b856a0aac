"""The rules of `verify`, which check a static description of the project without running any of its code."""
