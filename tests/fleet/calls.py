"""A log of the agent calls that a fleet makes, in all of its repositories."""

# A shell fragment for an agent. It sets `$R` to the repository's name, and logs that with the iteration.
LOG_CALL = 'R=$(basename "$(git config remote.origin.url)"); echo "$R $N" >> "$OUT/fleet-calls"'


def read_calls(project):
    return project.wait_for_file("fleet-calls").split("\n")
