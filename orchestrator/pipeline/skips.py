"""Parse `plan/current/.skips`, where the user lists the phases to skip, as in `P5: it handles no input`."""

import re
from pathlib import Path

from orchestrator.state.layout import SKIPS_FILE
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text

_SKIP_LINE = re.compile(r"\W*(P[1-6]\b(?:(?:[ ,&]|and)+P\d\b)*)\W*(.*)", re.I)


def read_skipped_phases(root: Path) -> dict[str, str]:
    """Map the name of each phase that the skips file under `root` lists to the reason for skipping it."""
    reasons: dict[str, str] = {}
    for line_number, line in enumerate((read_text(root / SKIPS_FILE) or "").split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        match = _SKIP_LINE.match(line)
        if match is None or re.search("[07-9]", match[1]):
            raise OrchestratorError(
                f"{SKIPS_FILE}, line {line_number}: the line names no phase that can be skipped.",
                "start each line with one of P1 to P6, as in `P5: it handles no input`.",
            )
        phase_names = re.findall(r"P\d", match[1].upper())
        reasons |= dict.fromkeys(phase_names, match[2].strip() or "no reason given")
    return reasons
