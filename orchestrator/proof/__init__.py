"""Decide what a passing check proves about a change: two git trees in, a `ProofResult` out.

No loop is needed. Build a `ChangeSet`, open a `CheckExecutor`, and call `prover.prove_change`.
"""
