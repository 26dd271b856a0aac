"""The process exit codes. They are public: users' scripts depend on them."""

OK = 0
FINDINGS = 1  # The command ran and has a negative result, such as a weakened test or no valid plan.
ERROR = 2  # The arguments, the configuration or the repository's state prevent the command from running.
ESCALATED = 3
PAUSED = 4
INTERNAL_ERROR = 70
SIGNAL_BASE = 128  # The signal number is added to this.
