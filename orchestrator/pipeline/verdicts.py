"""Parse a reviewer's verdict. Only a complete verdict whose quotes exist in the cited files can approve."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from orchestrator.agents.structured import InvalidReplyError, parse_reply
from orchestrator.checks.findings import Finding
from orchestrator.system.text import to_single_line

MIN_QUOTE_LENGTH = 6
INVALID_REPLY_KEY = "the reviewer's reply was not valid"  # State files store this as the prefix of a finding.
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")

FileReader = Callable[[str], str | None]  # Returns the text at a repository-relative path, or None.


def strip_markup(markdown: str) -> str:
    """Remove emphasis, backticks and link targets from `markdown`, and normalize its quotation marks and whitespace.

    Reviewers copy markup inconsistently, so quotes are compared without it.
    """
    text = re.sub(r"\]\([^()\s]*\)|[*_`\[\]\\]", "", markdown).translate(_STRAIGHT_QUOTES)
    return " ".join(text.split())


class Evidence(BaseModel):
    file: str
    quote: str = Field(description="Text copied exactly from that file.")

    def verify_quote(self, read_file: FileReader) -> None:
        """Raise `InvalidReplyError` unless `quote` is long enough and occurs in `file`."""
        quote = strip_markup(self.quote)
        text = read_file(self.file)
        if text is None:
            raise InvalidReplyError(
                f'it cites "{to_single_line(self.file, 80)}", which is not a file in the repository'
            )
        if len(quote) < MIN_QUOTE_LENGTH or quote not in strip_markup(text):
            raise InvalidReplyError(
                f'it quotes "{to_single_line(quote, 80)}", which is too short or is not in {self.file}'
            )


class VerdictItem(Evidence):
    rubric: str
    holds: bool
    problem: str = ""
    rewrite: bool = Field(default=False, description="The fix is to reword or remove the quoted text.")

    @property
    def finding(self) -> Finding:
        summary = to_single_line(f"{self.rubric} in {self.file}: {self.problem}", 280)
        return build_rubric_finding(summary, f"{self.problem}\n> {self.quote}")


class Verdict(BaseModel):
    verdict: Literal["approve", "reject"]
    items: list[VerdictItem] = Field(max_length=100)

    @property
    def failed_items(self) -> list[VerdictItem]:
        return [item for item in self.items if not item.holds]


def build_rubric_finding(summary: str, detail: str = "") -> Finding:
    """Return a finding keyed by the rubric item and file that start `summary`, so that rewording is not progress."""
    return Finding(summary, detail, key=summary.partition(": ")[0])


def build_invalid_reply_finding(error: InvalidReplyError) -> Finding:
    return build_rubric_finding(to_single_line(f"{INVALID_REPLY_KEY}: {error}", 280))


def _is_format_example(candidate: Mapping[str, Any]) -> bool:
    """Return whether the JSON object `candidate` only illustrates the reply format."""
    return candidate.get("items") == [] and candidate.get("verdict") != "reject"


def parse_verdict(reply: str, rubric: Mapping[str, str], read_file: FileReader) -> Verdict:
    """Parse `reply`. Raise `InvalidReplyError` if it does not match `rubric`, or if a quote cannot be verified."""
    verdict = parse_reply(reply, Verdict, is_commentary=_is_format_example)
    evaluated_names = {item.rubric for item in verdict.items}
    if unknown_names := sorted(evaluated_names - rubric.keys()):
        raise InvalidReplyError(f'"{to_single_line(unknown_names[0], 60)}" is not in the rubric')
    if not verdict.failed_items:
        if verdict.verdict == "reject":
            raise InvalidReplyError('the verdict is "reject", but no item has `holds` set to false')
        if missing_names := [name for name in rubric if name not in evaluated_names]:
            raise InvalidReplyError(f"it approves with no evidence for {', '.join(missing_names)}")
    for item in verdict.items:
        item.verify_quote(read_file)
    return verdict
