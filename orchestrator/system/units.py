"""Parsing and formatting of durations, costs and timestamps."""

import re
import time

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_COMPONENT_PATTERN = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)"


def parse_duration(text: str) -> float:
    """Parse `text` such as `90s`, `30m`, `2h` or `1h30m` to seconds. Raise ValueError unless it is positive."""
    normalized_text = text.strip().lower()
    if not re.fullmatch(rf"(?:{_COMPONENT_PATTERN}\s*)+", normalized_text):
        raise ValueError("must be a duration such as 90s, 30m or 2h")
    seconds = sum(
        float(number) * _SECONDS_PER_UNIT[unit] for number, unit in re.findall(_COMPONENT_PATTERN, normalized_text)
    )
    if seconds <= 0:
        raise ValueError("must be above zero, which never means unlimited")
    return seconds


def format_duration(seconds: float) -> str:
    """Format `seconds` as in `1h30m`. The output is frozen: see `state/record_text.py`."""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, remainder = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (remainder, "s")) if count)


def format_cost(dollars: float | None) -> str:
    """Format `dollars`, with four decimals below ten cents. The output is frozen: see `state/record_text.py`."""
    if dollars is None:
        return "unknown"
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:.2f}"


def format_timestamp(epoch_seconds: float | None = None) -> str:
    """Format `epoch_seconds`, by default the current time, as ISO 8601 in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() if epoch_seconds is None else epoch_seconds))
