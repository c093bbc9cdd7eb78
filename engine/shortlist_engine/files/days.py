"""One written day. A column has few distinct ones, however long it is, so Python can read them one by one."""

import re
from datetime import date

ORDERS = ("ymd", "dmy", "mdy")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *")
_DAY = re.compile(
    r"(\w{1,9}?)(?:st|nd|rd|th)?[-/., ]+(\w{1,9}?)(?:st|nd|rd|th)?[-/., ]+(\d{1,4})\.?", re.ASCII
)
_EPOCH = date(1970, 1, 1)


def day_start(text: str, order: str) -> float | None:
    """The second at which a day begins, or None if it is no date.

    `order` decides only what the text leaves open: `2024-01-02` and `2 Jan 2024` are the same in every order.
    """
    match = _DAY.fullmatch(_WEEKDAY.sub("", text.lower()))
    if not match:
        return None
    first, second, _ = parts = match.groups()
    if len(first) == 4 and first.isdigit():
        order = "ymd"
    elif not (first + second).isdigit():
        order = "dmy" if first.isdigit() else "mdy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(month) >= 3:
        month = next((str(i) for i, name in enumerate(_MONTHS, 1) if name.startswith(month)), "")
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # as POSIX has it
    try:
        return (date(int(year), int(month), int(day)) - _EPOCH).total_seconds() if len(year) == 4 else None
    except ValueError:
        return None
