"""The benchmarks in docs/benchmarks.md. Run `python -m bench [NAME...]` from the repository root."""
