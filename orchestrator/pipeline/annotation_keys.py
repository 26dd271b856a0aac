"""The keys and values that the pipeline stores in the `annotations` of its records. Their spelling is a stored format.

Keys that depend on a phase, a gate or a path have a `get_*_key` function. The path of a defect report is itself a key,
whose value is one of the `REPORT_*` statuses. An empty value clears an annotation.
"""

PHASE = "phase"
GATE = "gate"  # The name of the pending gate.
GATE_QUESTION = "question"
GATE_DIGEST = "shown"  # The digest of the files that the pending gate displayed.
REVERSAL_COUNT = "reversals"
REWORK_REPORT = "rework"  # The path of the granted defect report whose rework is pending.
REWORK_CASCADE = "cascade"  # The paths to rework, one per line, starting with the binding artifact.
GRANT_DIGEST = "granted on"  # The digest of the binding artifact when the reversal was granted.

REPORT_PENDING = "petitioned"
REPORT_DENIED = "denied"
REPORT_GRANTED = "granted"


def get_approval_key(gate_name: str) -> str:
    """Return the key of the digest that the user approved at `gate_name`."""
    return f"approved {gate_name}"


def get_rejection_reason_key(phase_name: str) -> str:
    """Return the key of the user's reason for rejecting `phase_name`."""
    return f"sent back {phase_name}"


def get_rejection_count_key(phase_name: str) -> str:
    return f"rejections {phase_name}"


def get_binding_key(report_path: str) -> str:
    """Return the key of the artifact that `report_path` asks to reverse."""
    return f"against {report_path}"


def get_denial_key(artifact_path: str) -> str:
    """Return the key of the latest denied report against `artifact_path`."""
    return f"denied {artifact_path}"
