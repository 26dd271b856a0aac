"""Detection of weakened tests and acceptance criteria, and the approvals with which the user allows a weakening."""
