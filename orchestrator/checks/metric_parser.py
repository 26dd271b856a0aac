"""Parse the number in a metric command's output, with its unit, and reject output that is ambiguous.

Tools such as `timeit` and `du -h` choose the unit by magnitude.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

_SECONDS_BY_UNITS = {
    "ns nsec": 1e-9,
    "us usec µs μs": 1e-6,
    "ms msec": 1e-3,
    "s sec secs second seconds": 1.0,
    "min": 60.0,
}
_BYTES_BY_UNITS = {
    "b bytes": 1.0,
    "kb": 1e3,
    "mb": 1e6,
    "gb": 1e9,
    "k kib": 2.0**10,
    "m mib": 2.0**20,
    "g gib": 2.0**30,
}
_SCALES = [
    {unit: size for units, size in table.items() for unit in units.split()}
    for table in (_SECONDS_BY_UNITS, _BYTES_BY_UNITS)
]
_UNIT = "|".join(unit for scale in _SCALES for unit in scale)
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\w)(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+)?"
# Digits inside a name or a version, as in `p95`, `app-2.js` and `1.2.3`, are not a number.
_NUMBER = re.compile(
    r"(?<![\w.])(?<!\w-)(?:"
    r"(?:(?P<hours>\d+)h ?)?(?P<minutes>\d+)m ?(?P<seconds>\d+(?:[.,]\d+)?)s\b"
    rf"|(?P<digits>[-+]?(?>{_DIGITS}|(?:nan|inf(?:inity)?)(?![\w-]|\.\w)))(?!\.\w)"
    rf"(?: ?(?!min \d)(?P<unit>{_UNIT})(?!\w|\s*[:=])| ?%|[a-z]*(?!\w)))",
    re.I,
)
_RELEASED_NUMBER = re.compile(
    rf"((?:(?<![\w.])-)?(?:{_DIGITS}|\b(?:nan|inf(?:inity)?)\b)) ?([a-zµμ]*)",
    re.I,
)
_TIME_BUILTIN_OUTPUT = re.compile(r"^real\s+(?:(\d+)m)?(\d+[.,]?\d*)s?\s+user\s.*\s+sys\s.*\s*\Z", re.M)
_TIMEIT_PREFIX = re.compile(r"^\d+ loops?, best of \d+: ", re.M)
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")
_FIELD_SEPARATOR = re.compile(r"[,;]\s")
_KEY_END = re.compile(r"\D[:=]\s*\Z")
_LABEL_PADDING = " \t\"':=,|{}[]-"
_MAX_PARSED_LENGTH = 200_000
_MAX_LISTED_NUMBERS = 6


class MetricOutputError(Exception):
    """The output has no usable value. `reason` completes "the metric's command ...", and `hint` is the next step."""

    def __init__(self, reason: str, hint: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint


class MissingNumberError(MetricOutputError):
    """The output has no number, or none with the requested label."""


class Reading(NamedTuple):
    value: float
    unit: str = ""

    def convert_to(self, unit: str) -> float:
        """Return the value in `unit`, or unchanged if the two units are not of the same dimension."""
        for scale in _SCALES:
            if self.unit in scale and unit in scale:
                return float(f"{self.value * scale[self.unit] / scale[unit]:.12g}")
        return self.value


class _LabelledNumber(NamedTuple):
    reading: Reading
    labels: tuple[str, ...]
    text: str  # The number as printed.
    line_index: int
    is_whole_line: bool


def parse_reading(stdout: str, stderr: str = "", name: str | None = None) -> Reading:
    """Return the number labelled `name`, or without `name` the only candidate. Raise MetricOutputError otherwise.

    `stderr` is read only if `stdout` has no candidate.
    """
    stdout, stderr = _normalize_output(stdout), _normalize_output(stderr)
    stdout_numbers, stderr_numbers = list(_find_numbers(stdout)), list(_find_numbers(stderr))
    if name:
        if matches := _filter_by_label(stdout_numbers, name) or _filter_by_label(stderr_numbers, name):
            return _require_finite(_select_last_match(matches, name))
        numbers = [*stdout_numbers, *stderr_numbers]
        found = f", only {_format_numbers(numbers)}" if numbers else ""
        raise MissingNumberError(
            f'printed no number labelled "{name}"{found}', "pass a label that it prints as `--metric-name LABEL`."
        )
    if stdout_numbers and _parse_real_time(stderr):  # Either the program's number or its duration may be the metric.
        raise _build_ambiguity_error([*stdout_numbers, *stderr_numbers[-3:]])
    text, numbers = (stdout, stdout_numbers) if stdout_numbers else (stderr, stderr_numbers)
    if not numbers:
        raise MissingNumberError("printed no number")
    if real_time := _parse_real_time(text):
        return real_time
    is_result_after_log = [number for number in numbers if number.is_whole_line] == numbers[-1:]
    if len(numbers) > 1 and not is_result_after_log:
        raise _build_ambiguity_error(numbers)
    return _require_finite(numbers[-1].reading)


def parse_last_reading(stdout: str, stderr: str = "") -> Reading:
    """Return the last number in `stdout`, or else in `stderr`. This is the rule of loops that release 0.2.0 armed."""
    for text in map(_normalize_output, (stdout, stderr)):
        if real_time := _parse_real_time(text):
            return real_time
        if matches := _RELEASED_NUMBER.findall(text):
            return _require_finite(_build_reading(*matches[-1]))
    raise MissingNumberError("printed no number")


def _normalize_output(output: str) -> str:
    return _TIMEIT_PREFIX.sub("", _ANSI_COLOR.sub("", output[-_MAX_PARSED_LENGTH:])).replace("\N{MINUS SIGN}", "-")


def _parse_real_time(text: str) -> Reading | None:
    """Return the real time, if `text` ends with the report of the shell's `time`."""
    match = _TIME_BUILTIN_OUTPUT.search(text)
    return Reading(60 * int(match[1] or 0) + float(match[2].replace(",", ".")), "s") if match else None


def _find_numbers(text: str) -> Iterator[_LabelledNumber]:
    for line_index, line in enumerate(text.splitlines()):
        for field in _FIELD_SEPARATOR.split(line.strip()):
            matches = list(_NUMBER.finditer(field))
            for match, labels in zip(matches, _list_labels(field, matches), strict=True):
                yield _LabelledNumber(_convert_match(match), labels, match[0], line_index, match[0] == line.strip())


def _list_labels(field: str, matches: Sequence[re.Match[str]]) -> list[tuple[str, ...]]:
    """Return the possible labels of each of `matches`, which are the numbers in `field`.

    Labels precede their numbers in "epoch 3 loss 0.5", and follow them in "3 errors 5 warnings". In a field of neither
    form, both adjacent words are labels. The columns of a table row share the label of that row.
    """
    if not matches:
        return []
    starts = [0, *(match.end() for match in matches)]
    ends = [*(match.start() for match in matches), len(field)]
    gaps = [field[start:end] for start, end in zip(starts, ends, strict=True)]
    texts = [gap.strip(_LABEL_PADDING) for gap in gaps]
    is_key = [bool(_KEY_END.search(gap)) for gap in gaps]
    starts_with_number = not gaps[0] and gaps[1][:1] in ("", " ", "\t")
    if not texts[-1] and not (starts_with_number and matches[-1]["unit"]):
        return [(label,) for label in accumulate(texts[:-1], _inherit_label)]
    if starts_with_number and texts[-1] and not any(is_key):
        reversed_labels = list(accumulate(reversed(texts[1:]), _inherit_label))
        return [(label,) for label in reversed(reversed_labels)]
    labels: list[tuple[str, ...]] = []
    for index, match in enumerate(matches):
        preceding = texts[index] if is_key[index] or index == 0 else texts[index].rpartition(" ")[2]
        following = "" if is_key[index + 1] else texts[index + 1].partition(" ")[0]
        labels.append((preceding or (labels[-1][0] if labels else ""), following or match["unit"] or ""))
    return labels


def _inherit_label(adjacent_label: str, label: str) -> str:
    return label or adjacent_label


def _convert_match(match: re.Match[str]) -> Reading:
    if match["digits"]:
        return _build_reading(match["digits"], match["unit"] or "")
    minutes = 60 * int(match["hours"] or 0) + int(match["minutes"])
    return Reading(60 * minutes + float(match["seconds"].replace(",", ".")), "s")


def _build_reading(digits: str, suffix: str) -> Reading:
    unit = suffix.lower()
    is_known_unit = any(unit in scale for scale in _SCALES)
    return Reading(float(digits.replace(",", "")), unit if is_known_unit else "")


def _filter_by_label(numbers: Sequence[_LabelledNumber], name: str) -> list[_LabelledNumber]:
    """Return the `numbers` whose label is `name`, or if there are none, those whose label has it as a word."""
    name = name.strip(_LABEL_PADDING)
    word = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])", re.I)
    for is_match in (word.fullmatch, word.search):
        matches = [number._replace(labels=tuple(filter(is_match, number.labels))) for number in numbers]
        if matches := [number for number in matches if number.labels]:
            return matches
    return []


def _select_last_match(matches: Sequence[_LabelledNumber], name: str) -> Reading:
    """Return the last of `matches`, if they are successive values of one label, as in a training log."""
    last_match = matches[-1]
    has_several_labels = len({number.labels[0].lower() for number in matches}) > 1
    has_several_columns = sum(number.line_index == last_match.line_index for number in matches) > 1
    if has_several_labels or has_several_columns:
        raise MetricOutputError(
            f'printed several numbers labelled "{name}": {_format_numbers(matches)}',
            "pass the whole label as `--metric-name LABEL`, or filter the output, as with `awk '{print $NF}'`.",
        )
    return last_match.reading


def _require_finite(reading: Reading) -> Reading:
    if not math.isfinite(reading.value):
        raise MetricOutputError(f"printed {reading.value}, which is not a finite number")
    return reading


def _build_ambiguity_error(numbers: Sequence[_LabelledNumber]) -> MetricOutputError:
    return MetricOutputError(
        f"printed several numbers: {_format_numbers(numbers)}",
        "select one with `--metric-name LABEL`, or make the command print only the metric.",
    )


def _format_numbers(numbers: Sequence[_LabelledNumber]) -> str:
    texts = [f"{number.labels[0][-40:]} {number.text}".strip() for number in numbers[-_MAX_LISTED_NUMBERS:]]
    return ", ".join(["...", *texts] if len(numbers) > len(texts) else texts)
