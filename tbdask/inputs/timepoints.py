"""Which time points are the same, and in what order a patient's come, however they are written."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from tbdask.errors import UsageError, some
from tbdask.inputs.dates import DateOrder, date_orders, read_date
from tbdask.inputs.spelling import is_missing

_NUMBER = re.compile(r"((?<!\w)-)?\d+([.,]\d+)?(e[+-]\d+)?")  # the dash in "month-2" is no minus
_MAY_BE_NEGATIVE = re.compile(r"\([\d.,]+\)|[\d.,]+-")  # as accountants' formats write it
_MAY_BE_THOUSANDS = re.compile(r"(?<![\d.,])([1-9]\d{0,2})[.,](\d{3})(?![\d.,])")
_DAYS_IN = {r"d|days?": 1, r"w|wks?|weeks?": 7, r"m|mos?|mths?|months?": 30.4375, r"y|yrs?|years?": 365.25}
_FILLER = re.compile(r"\b(at|of|on|the|ct|scan|treatment|therapy|tx)\b|(?<=[a-z])(treatment|therapy)")
_SINCE_START = re.compile(r"\b(follow ?up|fu|after|post|visit|st|nd|rd|th)\b")
_COURSE = "mid|during|interim", "end|eot|completion", "post|after", "follow ?up|fu"
_IN_DAYS = re.compile(r"(?<![a-z])(d|days?)(?![a-z])")
_DAY_SECONDS = 86_400


class _Phase(IntEnum):
    SCREENING = 0
    BEFORE_BASELINE = 1
    BASELINE = 2
    LATER = 3
    LAST = 4


_PHASES = {
    "screening": _Phase.SCREENING,
    "base ?line|bl|pre|before|initial|start|first": _Phase.BASELINE,
    "final|last": _Phase.LAST,
}


class _Moment(NamedTuple):
    """Within a phase, only values on one scale can be compared."""

    phase: _Phase
    scale: str = ""
    value: float = 0


class Timepoint(NamedTuple):
    """For matching one table's time points to another's. A date such as 01/02/2024 may have several readings."""

    text: str = ""
    kind: str = ""
    readings: frozenset[_Moment] = frozenset()

    def is_spelt_as(self, other: Timepoint) -> bool:
        return bool(self.text) and self.text == other.text

    def is_same(self, other: Timepoint) -> bool:
        return len(self.readings) == 1 and self.readings == other.readings

    def differs(self, other: Timepoint) -> bool:
        """For certain: `week 2` is not `baseline`, but `visit 1` or a date may be."""
        return bool(self.kind) and self.kind == other.kind and self.readings.isdisjoint(other.readings)

    def day(self, kind: str) -> float | None:
        """The number of a `date` or of a `day`, if this is one beyond doubt."""
        return min(self.readings).value if self.kind == kind and len(self.readings) == 1 else None


def read_timepoints[K](column: Mapping[K, str]) -> dict[K, Timepoint]:
    texts = {text for text in column.values() if not is_missing(text)}
    try:
        orders = date_orders(texts)
    except UsageError:  # each date may still be spelt as its match is
        orders = list(DateOrder)
    read = {text: _timepoint(text.casefold(), orders) for text in texts}
    return {key: read.get(text, Timepoint()) for key, text in column.items()}


def dates_as_days[K](dates: Mapping[K, Timepoint], days: Iterable[Timepoint]) -> Mapping[K, Timepoint]:
    """DICOM gives days since the first scan. If those lie on the dates in just one way, the dates become days too."""
    offsets, numbers = {time.day("day") for time in days}, {key: time.day("date") for key, time in dates.items()}
    if len(offsets) < 2 or None in offsets:
        return dates
    known = {key: number for key, number in numbers.items() if number is not None}
    starts = set.intersection(*({number - (offset or 0) for number in known.values()} for offset in offsets))
    if len(starts) != 1:
        return dates
    return {**dates, **read_timepoints({key: f"day {number - min(starts):.0f}" for key, number in known.items()})}


def _timepoint(text: str, orders: list[DateOrder]) -> Timepoint:
    moments = {_moment(text, order) for order in orders}
    if dates := [moment._replace(value=moment.value // _DAY_SECONDS) for moment in moments if moment.scale == "date"]:
        return Timepoint(text, "date", frozenset(dates))
    moment = moments.pop()
    if moment.scale == "days" and _IN_DAYS.search(text):  # day 183 may be month 6, and day 0 need not be the baseline
        return Timepoint(text, "day", frozenset([moment]))
    if moment.scale == "days" and not moment.value:
        moment = _Moment(_Phase.BASELINE)
    return Timepoint(text, "time" if moment.scale in ("", "days", "course") else moment.scale, frozenset([moment]))


def order_timepoints(timepoints: Mapping[str, str], patients: Mapping[str, str]) -> dict[str, int]:
    """Each scan's place among its patient's time points, from 0; or UsageError. Both mappings are by scan."""
    series: dict[str, dict[str, str]] = defaultdict(dict)
    for scan, timepoint in timepoints.items():
        series[patients[scan]][scan] = timepoint
    orders = date_orders(timepoints.values())
    places: dict[str, int] = {}
    for patient, scans in series.items():
        readings = {order: _places(patient, scans, order) for order in orders}
        first, *others = readings
        if rival := next((order for order in others if readings[order] != readings[first]), None):
            raise UsageError(
                f"the dates of patient {patient} ({some(scans.values())}) are in one order as {first} and in another "
                f"as {rival}, and no other date settles which is meant. Write dates as 2024-01-31."
            )
        _check_thousands(patient, scans, first, readings[first])
        places |= readings[first]
    return places


def _check_thousands(patient: str, scans: Mapping[str, str], order: DateOrder, places: Mapping[str, int]) -> None:
    whole = {scan: _MAY_BE_THOUSANDS.sub(r"\1\2", text) for scan, text in scans.items()}
    doubtful = [text for scan, text in scans.items() if whole[scan] != text]
    if doubtful and _places(patient, whole, order) != places:
        raise UsageError(
            f"for patient {patient}, {some(doubtful)} may be a fraction or thousands, and the order depends on it. "
            "Write thousands without a separator, and fractions with one or two decimals."
        )


def _places(patient: str, scans: Mapping[str, str], order: DateOrder) -> dict[str, int]:
    moments = {scan: _moment(text, order) for scan, text in scans.items()}
    scales = {moment.scale: scans[scan] for scan, moment in moments.items() if moment.scale}
    if len(scales) > 1:
        one, other, *_ = scales.values()
        raise UsageError(
            f"for patient {patient}, it is not clear whether '{one}' or '{other}' came first. Write a patient's "
            "time points in one way: as numbers, as dates (2024-01-31), or as times (baseline, week 2, month 6)."
        )
    ranked = sorted(set(moments.values()))
    return {scan: ranked.index(moment) for scan, moment in moments.items()}


def _moment(text: str, order: DateOrder) -> _Moment:
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    if date := read_date(text, order):
        return _Moment(_Phase.LATER, "date", date.timestamp())
    words = " ".join(_FILLER.sub("", " ".join(re.findall(r"[^\W\d_]+", _NUMBER.sub(" ", text)))).split())
    numbers = [float(found[0].replace(",", ".")) for found in _NUMBER.finditer(text)]
    if len(numbers) == 1 and not _MAY_BE_NEGATIVE.fullmatch(text):
        return _counted(numbers[0], words)
    return (None if numbers else _named(words)) or _Moment(_Phase.LATER, f"text {text}")


def _counted(number: float, words: str) -> _Moment:
    """Such as 3, `visit 3`, `T3` or `3 months`."""
    phase = _Phase.LATER if number >= 0 else _Phase.BEFORE_BASELINE
    unit = _SINCE_START.sub("", words).strip()
    if days := next((days for units, days in _DAYS_IN.items() if re.fullmatch(units, unit)), None):
        return _Moment(phase, "days", number * days)
    return _Moment(phase, f"count {words}", number)


def _named(words: str) -> _Moment | None:
    """Such as `baseline` or `end of treatment`, which may come before or after month 6."""
    named = {pattern: _Moment(phase) for pattern, phase in _PHASES.items()}
    named |= {pattern: _Moment(_Phase.LATER, "course", place) for place, pattern in enumerate(_COURSE)}
    return next((moment for pattern, moment in named.items() if re.fullmatch(pattern, words)), None)
