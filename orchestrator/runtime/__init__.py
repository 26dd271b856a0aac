"""Build a runner from a definition: the session, the prompt, the agent client, the check and the policies."""
