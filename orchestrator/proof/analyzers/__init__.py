"""The rules of proof. `prover.ANALYZERS` lists those that contribute to a `ProofResult`."""
