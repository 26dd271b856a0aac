"""Parse dates such as `9 March 2024`."""

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def is_leap(year: int) -> bool:
    return year % 4 == 0


def parse(text: str) -> tuple[int, int, int]:
    day, month, year = text.split(" ")
    return int(year), MONTHS.index(month[:3].lower()), int(day)
