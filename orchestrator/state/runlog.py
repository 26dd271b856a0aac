"""The run log section of a state file: its text, its hash chain, and its strict parser.

A record consists of a heading, bullets for the reader, and one HTML comment with the same data as JSON. Only the
comment is parsed. It contains the hash of the previous record's full text, and the front matter contains the hash of
the last record, so any change to a record is detected. If a Markdown formatter has rewritten the file, the records are
rendered again from their comments and verified against the hashes. This is why `record_text.py` is frozen.
"""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.state import codec, formats, formatting, record_text
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.state.summary import ITERATION_ROW_PATTERN, parse_front_matter
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.text import to_single_line

_RUN_LOG_HEADING = "\n## Run Log\n\n"
_ESCALATION_HEADING = "## Escalation Context\n"
_INITIAL_HASH = "start"
_RECORD_PATTERN = re.compile(r"### [^\n]+\n\n(?:- \*\*[^\n]+\n)+\n<!-- (\{[^\n]*\}) -->\n\n")
_UNSAFE_IN_COMMENT_PATTERN = re.compile("[<>\x7f-\x9f\u2028-\u202e\ufeff\ud800-\udfff]")


class UnreadableStateError(OrchestratorError):
    """A state file cannot be parsed."""

    def __init__(self, path: str, line_number: int, problem: str) -> None:
        super().__init__(f"{path}, line {line_number}: {problem}.", f"restore it with `git checkout HEAD -- {path}`.")


class AlteredStateError(UnreadableStateError):
    """A state file is well-formed, but does not match its hash chain or its records."""


@dataclass(frozen=True)
class RunLog:
    """A loop's state together with the exact text of its records."""

    state: LoopState
    text: str = ""
    head_hash: str = _INITIAL_HASH  # The hash of the last record.
    format_version: int = 1  # The earliest format that can store every record.

    @classmethod
    def from_armed_record(cls, armed_record: Record) -> "RunLog":
        assert armed_record.definition is not None
        return cls(LoopState(armed_record.definition)).append(armed_record)

    def append(self, record: Record) -> "RunLog":
        data = json.dumps({**codec.serialize(record), "previous": self.head_hash}, ensure_ascii=False)
        comment = _UNSAFE_IN_COMMENT_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", data)
        text = _render_record(record, comment)
        version = max(self.format_version, formats.get_minimum_format(record))
        return RunLog(self.state.apply_record(record), self.text + text, _compute_hash(text), version)


def escape_inline(text: str, limit: int = 1500) -> str:
    """Escape untrusted `text` so that it can form no Markdown block, tag or table cell. The output is frozen."""
    return re.sub(r"([<|\\])", r"\\\1", to_single_line(text, limit))


def parse_state_file(path: str, text: str) -> RunLog:
    """Parse and verify the state file `text`, tolerating reformatting. `path` is used in error messages."""
    try:
        return _parse_verbatim(path, text)
    except UnreadableStateError:
        with suppress(UnreadableStateError, ValueError, RecursionError):
            return _parse_verbatim(path, _undo_formatting(path, text))
        raise


def count_records(text: str) -> int:
    return len(formatting.RECORD_COMMENT_PATTERN.findall(text))


def _undo_formatting(path: str, text: str) -> str:
    """Return `text` with its records rendered again. Raise ValueError if more than their formatting has changed."""
    header, _, remainder = text.partition(_RUN_LOG_HEADING)
    actual_records, _, footer = remainder.rpartition(f"\n{_ESCALATION_HEADING}")
    version = _parse_format_version(path, parse_front_matter(text))
    rendered_records = ""
    for comment in formatting.RECORD_COMMENT_PATTERN.findall(actual_records):
        data = {key: value for key, value in json.loads(comment).items() if key != "previous"}
        rendered_records += _render_record(codec.deserialize(Record, data, version), comment)
    if not formatting.is_equivalent_markdown(actual_records, rendered_records):
        raise ValueError("the text of a record has changed")
    return f"{header}{_RUN_LOG_HEADING}{rendered_records}{_ESCALATION_HEADING}{footer}"


def _render_record(record: Record, comment: str) -> str:
    bullets = "".join(
        f"- **{label}:** {escape_inline(text)}\n" for label, text in record_text.build_bullets(record).items()
    )
    return f"### {record_text.format_heading(record)} ({record.time})\n\n{bullets}\n<!-- {comment} -->\n\n"


def _parse_verbatim(path: str, text: str) -> RunLog:
    def get_line_number(offset: int) -> int:
        return text.count("\n", 0, offset) + 1

    metadata = parse_front_matter(text)
    version = _parse_format_version(path, metadata)
    if _RUN_LOG_HEADING not in text:
        raise UnreadableStateError(path, get_line_number(len(text)), "there is no Run Log")
    start = offset = text.index(_RUN_LOG_HEADING) + len(_RUN_LOG_HEADING)
    records: list[Record] = []
    head_hash = _INITIAL_HASH
    while match := _RECORD_PATTERN.match(text, offset):
        try:
            data = json.loads(match[1])
            previous_hash = data.pop("previous", None)
            records.append(codec.deserialize(Record, data, version))
        except (ValueError, RecursionError) as error:
            raise UnreadableStateError(
                path, get_line_number(match.start(1)), f"the record is damaged ({error})"
            ) from error
        if previous_hash != head_hash:
            raise AlteredStateError(path, get_line_number(offset), "the record before this one was changed or removed")
        head_hash, offset = _compute_hash(match[0]), match.end()
    if not text.startswith(_ESCALATION_HEADING, offset) or not records or records[0].definition is None:
        raise UnreadableStateError(path, get_line_number(offset), "a record was expected")
    if metadata.get("chain") != head_hash:
        raise AlteredStateError(path, get_line_number(offset), "the last record was changed or removed")

    state = LoopState.from_records(records)
    if metadata.get("status") != state.status:
        raise AlteredStateError(path, get_line_number(max(0, text.find("status:"))), f"the records say {state.status}")
    row = ITERATION_ROW_PATTERN.search(text, 0, start)
    if row and (int(row[1]), int(row[2])) != (state.iteration, state.definition.cap):
        problem = f"the records say iteration {state.iteration} of {state.definition.cap}"
        raise AlteredStateError(path, get_line_number(row.start()), problem)
    return RunLog(state, text[start:offset], head_hash, version)


def _parse_format_version(path: str, metadata: dict[str, str]) -> int:
    if "format" not in metadata:
        raise UnreadableStateError(path, 1, "the front matter has no `format`")
    if metadata["format"] not in map(str, formats.SUPPORTED_FORMATS):
        raise OrchestratorError(
            f"{path} has format {metadata['format']}, and this version reads up to format {formats.LATEST_FORMAT}.",
            "upgrade loop-orchestrator.",
        )
    return int(metadata["format"])


def _compute_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
