"""Parse the time at which a quota resets from an error message."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_SECONDS_BY_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d)(?:ec(?:ond)?|in(?:ute)?|(?:ou)?r|ay)?s?(?![a-z])"
_RELATIVE_TIME = rf"(?i)(?:again|retry|resets?|wait)\W+(?:in|after|for)\W+((?:{_DURATION}[ ,]*(?:and )?)+)"
_RETRY_AFTER_HEADER = r"(?i)retry.?after\W+(\d+)"
_UNIX_TIMESTAMP = r"\|(\d{10})\b"
_ISO_TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = rf"(?:{_MONTH} {_DAY}|{_DAY} {_MONTH})\b(?:,? \d{{4}})?|\d{{4}}-\d\d-\d\d"
_CALENDAR_TIME = (
    r"(?i)(?:resets?|again|until|regain access)(?: at| on)? "
    rf"(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|tomorrow),? )?(?P<date>{_DATE})?(?:,? ?(?:at )?"
    r"(?P<clock>\d\d?(?::\d\d){0,2} ?[ap]m|\d\d?(?::\d\d){1,2}))?\.?(?: ?\((?P<zone>[\w/+-]+)\)| (?P<utc>UTC|GMT)\b)?"
)
_GRACE_PERIOD = timedelta(minutes=10)  # A time this recently past means an imminent reset, and not tomorrow.


def parse_retry_delay(error: str, now: float | None = None) -> float | None:
    """Return the seconds from `now` until the quota resets, or None if `error` does not state it."""
    now = time.time() if now is None else now
    if match := re.search(_RELATIVE_TIME, error):
        return sum(
            float(count) * _SECONDS_BY_UNIT[unit.lower()] for count, unit in re.findall(_DURATION, match[1], re.I)
        )
    if match := re.search(_RETRY_AFTER_HEADER, error):
        return float(match[1])
    with suppress(ValueError, OverflowError):
        reset_time = _parse_reset_timestamp(error, now)
        return reset_time - now if reset_time and reset_time > now else None
    return None


def _parse_reset_timestamp(error: str, now: float) -> float | None:
    if match := re.search(_UNIX_TIMESTAMP, error):
        return int(match[1])
    if (match := re.search(_ISO_TIMESTAMP, error)) and re.search("reset|again|until", error, re.I):
        return datetime.fromisoformat(match[0]).timestamp()
    for match in re.finditer(_CALENDAR_TIME, error):
        if match["date"] or match["clock"]:
            return _resolve_calendar_time(match, now).timestamp()
    return None


def _resolve_calendar_time(match: re.Match[str], now: float) -> datetime:
    """Return the next time after `now` that fits the partial date and time in `match`."""
    from dateutil.parser import parse

    local_now = datetime.fromtimestamp(now, _load_time_zone("UTC" if match["utc"] else match["zone"]))
    today = local_now.replace(hour=0, minute=0, second=0, microsecond=0)
    is_tomorrow = (match["weekday"] or "").lower() == "tomorrow"
    day = match["date"] or ("" if is_tomorrow else match["weekday"])
    reset_time = parse(f"{day or ''} {match['clock'] or ''}", default=today + timedelta(days=is_tomorrow))
    if reset_time >= local_now - _GRACE_PERIOD:
        return reset_time
    if not match["date"]:
        return reset_time + timedelta(days=7 if day else 1)
    is_next_year = local_now - reset_time > timedelta(days=180) and not re.search(r"\d{4}", match["date"])
    return reset_time.replace(year=reset_time.year + is_next_year)


def _load_time_zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except ZoneInfoNotFoundError:
        return None
