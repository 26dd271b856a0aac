"""Remove from output the parts that differ between two runs of the same failure."""

import re
import tempfile
import time

_TEMP_DIRECTORIES = "|".join({"/tmp", "/var/tmp", "/var/folders", re.escape(tempfile.gettempdir())})
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TIME_UNIT = r"(?:[nuµm]?s|[mn]?secs?|(?:milli|micro|nano)?seconds?|min(?:ute)?s?)"
_NOISE_PATTERNS = {
    "time": rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    rf"|(?:\b\w{{3}},? )?(?:{_MONTH} +\d+|\d+ {_MONTH} \d{{4}}) \d\d:\d\d:\d\d(?: [A-Z]{{2,5}} \d{{4}})?"
    r"|(?<![\w.:])\d\d?:\d\d(?::\d\d(?:[.,]\d+)?|\.\d+)\b"
    r"|\b1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b",
    "duration": rf"(?<![\w.])(?:\d+h)?(?:\d+m ?)?(?:\d+[.,]?\d*|\.\d+) ?{_TIME_UNIT}\b"
    r"|(?i:\b(?:duration(?:_ms)?|elapsed|took|time))[:= ]+\d+(?:\.\d+)?",
    "path": rf"(?<![\w.])(?:/private)?(?:{_TEMP_DIRECTORIES})/[^\s'\":,)]*",
    "address": r"\b0x[0-9a-fA-F]{6,}\b|(?:localhost|127\.0\.0\.1|\[::1\]):\d+"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\bid='\d+'",
    "process": r"(?i:\b(?:pid|process|goroutine|seed))[:= ]+\d+|\(node:\d+\)|(?<=' )\(\d+\)(?= panicked)",
    "rule": r"={3,}|-{3,}|_{3,}",  # The length of a separator depends on the width of the text around it.
}
_NOISE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _NOISE_PATTERNS.items()))
_COMPARISON = re.compile(r"\b(?:assert(?:ion ?error|ion failed|ion `)?|expected|received|want|got)\b", re.I)
_SECONDS_PER_DAY = 24 * 60 * 60
_RETAINED_LINE_COUNT = 400


def normalize_text(text: str) -> str:
    """Replace the times, durations, temporary paths, addresses and process ids in `text` with placeholders.

    If `text` reports a comparison, a time or a duration in it is a compared value, and is kept unless it is the
    current time.
    """
    has_comparison = _COMPARISON.search(text)

    def replace_noise(match: re.Match[str]) -> str:
        is_compared_value = has_comparison and match.lastgroup in ("time", "duration") and match.start() > 1
        if is_compared_value and not _is_current_time(match[0]):
            return match[0]
        return f"<{match.lastgroup}>"

    return " ".join(_NOISE.sub(replace_noise, text).split())


def _is_current_time(text: str) -> bool:
    """Return whether the timestamp `text` is within about a day of now."""
    now = time.time()
    if text[:10].isdecimal():
        return abs(int(text[:10]) - now) < _SECONDS_PER_DAY
    days = [time.gmtime(now + offset) for offset in (-_SECONDS_PER_DAY, 0, _SECONDS_PER_DAY)]
    return any(
        time.strftime(date_format, day) in text
        for day in days
        for date_format in ("%Y-%m-%d", "%Y/%m/%d", "%b %e", "%d %b")
    )


def normalize_lines(output: str) -> list[str]:
    """Return the normalized lines at the start and the end of `output`.

    The limit counts lines and not bytes, so that a duration with more digits does not change which text is kept.
    """
    lines = output.split("\n")
    if len(lines) > 2 * _RETAINED_LINE_COUNT:
        lines = lines[:_RETAINED_LINE_COUNT] + lines[-_RETAINED_LINE_COUNT:]
    return [normalize_text(line[:2000]) for line in lines if line.strip()]
