"""Dates as people and spreadsheets write them. Whether the day or the month comes first is never guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum

from dateutil import parser

from tbdask.errors import UsageError, some

_CENTURY = r"(?:19|20)\d\d"
_IN_DOUBT = re.compile(r"(\d\d?)[./ -]+(\d\d?)[./ -]+(\d{4}|\d\d)\.?([ ,t].*)?", re.IGNORECASE)
_PACKED = re.compile(rf"(\d\d?)(\d\d)({_CENTURY})()")  # 31012024; in 20240131, no century follows the month
_YEAR_FIRST = re.compile(rf"{_CENTURY}(0[1-9]|1[0-2])\d\d")
_MONTH_AND_YEAR = re.compile(rf"(\d\d?)[./-]({_CENTURY})")
_DATE_LIKE = re.compile(rf"{_CENTURY}[./ -]\d.*|.*(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d.*")
_TWO_YEARS = datetime(2000, 1, 1), datetime(2004, 1, 1)


class DateOrder(StrEnum):
    DAY_FIRST = "day/month/year"
    MONTH_FIRST = "month/day/year"
    YEAR_FIRST = "year/month/day"


def date_orders(texts: Iterable[str]) -> list[DateOrder]:
    """The orders in which every numeric date of a column is a real day; or UsageError if there is none."""
    doubtful = {text: parts for text in texts if (parts := _parts(text))}
    misfits = {order: [text for text, parts in doubtful.items() if not _dated(parts, order)] for order in DateOrder}
    if orders := [order for order in DateOrder if not misfits[order]]:
        return orders if doubtful else orders[:1]
    raise UsageError(
        f"the dates fit neither {DateOrder.DAY_FIRST} ({some(misfits[DateOrder.DAY_FIRST])}) nor "
        f"{DateOrder.MONTH_FIRST} ({some(misfits[DateOrder.MONTH_FIRST])}). Write dates as 2024-01-31."
    )


def read_date(text: str, order: DateOrder) -> datetime | None:
    """None if the lower-case `text` is no date. `order` counts only where the text leaves it open."""
    if parts := _parts(text):
        return _dated(parts, order)
    if found := _MONTH_AND_YEAR.fullmatch(text):
        return _parsed(f"{found[2]}-{found[1]}-01")
    return _parsed(text) if _DATE_LIKE.fullmatch(text) or _YEAR_FIRST.fullmatch(text) else None


def _parts(text: str) -> tuple[str, ...] | None:
    """Three numbers and the time of day."""
    found = _IN_DOUBT.fullmatch(text) or (None if _YEAR_FIRST.fullmatch(text) else _PACKED.fullmatch(text))
    return found.groups("") if found else None


def _dated(parts: tuple[str, ...], order: DateOrder) -> datetime | None:
    named = dict(zip(order.split("/"), parts, strict=False))
    year = named["year"]
    if len(year) < 2 or len(named["day"]) > 2 or int(named["month"]) > 12:  # dateutil would swap month and day
        return None
    full_year = year if len(year) == 4 else datetime.strptime(year, "%y").year
    return _parsed(f"{full_year}-{named['month']}-{named['day']}{parts[3]}")


def _parsed(text: str) -> datetime | None:
    try:
        one, other = (parser.parse(text, default=default, ignoretz=True) for default in _TWO_YEARS)
    except ValueError, OverflowError:
        return None
    return one.replace(tzinfo=UTC) if one == other else None  # they differ if the text has no year
