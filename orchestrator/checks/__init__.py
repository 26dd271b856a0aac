"""Run check commands, and convert their output into findings."""
