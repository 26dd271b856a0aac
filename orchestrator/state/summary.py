"""Lenient parsing of any state file, including external ones that an agent wrote from Planifest's instructions."""

import re
from typing import Any, NamedTuple

ITERATION_ROW_PATTERN = re.compile(r"^\|\s*Iteration\s*\|\D*(\d+)\D+(\d+)", re.M | re.I)
_FRONT_MATTER_PATTERN = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.S)
# A formatter without front matter support, such as mdformat, turns it into a horizontal rule and a heading.
_FLATTENED_FRONT_MATTER_PATTERN = re.compile(r"\s*(?:_{3,}|\*{3,}|-{3,})\n+## (title: .*)")
_ID_ROW_PATTERN = re.compile(r"^\|\s*Loop id\s*\|\s*`?([^`|\s]+)", re.M | re.I)
_STOP_RULE_PATTERN = re.compile(r"\*\*Stop rule hit:?\*\*:?(.*)", re.I)
_STOP_RULE_BY_KEYWORD = {"cap": "cap", "progress": "no-progress", "budget": "budget", "blocked": "blocked"}


class LoopSummary(NamedTuple):
    """A loop's status, as `status --json` and the other commands report it."""

    id: str
    path: str
    status: str
    running: bool
    iteration: int | None
    cap: int | None
    stop_rule: str | None
    cost_usd: float | None
    proof: str | None = None
    doubts: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    has_test_results: bool | None = None
    rewrites: tuple[str, ...] = ()
    proposals: tuple[str, ...] = ()
    sandbox: bool = False
    tokens: int | None = None
    metric: dict[str, float] | None = None  # The keys are "start" and "best".
    has_unknown_cost: bool = False  # If True, `cost_usd` omits or estimates the cost of a call.
    cost_text: str = "unknown"

    def to_json(self) -> dict[str, Any]:
        """Return the JSON object. Its keys are public, and do not follow the field names."""
        return {
            "id": self.id,
            "path": self.path,
            "status": self.status,
            "running": self.running,
            "iteration": self.iteration,
            "cap": self.cap,
            "stop_rule": self.stop_rule,
            "cost_usd": self.cost_usd,
            "has_unknown_cost": self.has_unknown_cost,
            "proof": self.proof,
            "doubts": self.doubts,
            "evidence": self.evidence,
            "flaky": self.flaky,
            "excused": self.excused,
            "has_test_results": self.has_test_results,
            "rewrites": self.rewrites,
            "proposals": self.proposals,
            "sandbox": self.sandbox,
            "tokens": self.tokens,
            "metric": self.metric,
        }


def parse_front_matter(text: str) -> dict[str, str]:
    """Parse the front matter of `text`, with keys in lower case and values unquoted."""
    lines: list[str] = []
    if match := _FLATTENED_FRONT_MATTER_PATTERN.match(text):
        lines = re.findall(r'\w+: (?:"[^"]*"|\S+)', " ".join(match[1].split()))
    elif match := _FRONT_MATTER_PATTERN.match(text):
        lines = match[1].split("\n")
    pairs = (line.partition(":") for line in lines)
    return {key.strip().lower(): value.strip().strip("\"'") for key, _, value in pairs}


def is_managed_state_file(text: str) -> bool:
    """Return whether the orchestrator wrote the state file `text`. An external state file has no `format`."""
    return "format" in parse_front_matter(text)


def parse_status(text: str) -> str | None:
    """Return the status in the front matter of `text`, or None if it has no valid one."""
    status = parse_front_matter(text).get("status", "").lower()
    return status if status in ("active", "done", "escalated") else None


def summarize_external_file(path: str, fallback_id: str, text: str) -> LoopSummary | None:
    """Summarize the external state file `text`. Return None if it has no valid status."""
    status = parse_status(text)
    if status is None:
        return None
    id_row = _ID_ROW_PATTERN.search(text)
    iteration_row = ITERATION_ROW_PATTERN.search(text)
    return LoopSummary(
        id=id_row[1] if id_row else fallback_id,
        path=path,
        status=status,
        running=False,
        iteration=int(iteration_row[1]) if iteration_row else None,
        cap=int(iteration_row[2]) if iteration_row else None,
        stop_rule=_parse_stop_rule(text) if status == "escalated" else None,
        cost_usd=None,
        has_unknown_cost=True,
    )


def _parse_stop_rule(text: str) -> str | None:
    line = _STOP_RULE_PATTERN.search(text)
    if line is None:
        return None
    keyword = re.search(rf"\b(?:{'|'.join(_STOP_RULE_BY_KEYWORD)})\b", line[1].lower())
    return _STOP_RULE_BY_KEYWORD[keyword[0]] if keyword else None
