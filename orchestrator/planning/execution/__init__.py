"""Execute a plan: run its tasks as concurrent loops, and merge their changes."""
