"""The conformance kit, which tests any planner against the protocol in memory, without a repository."""
