"""Which amounts are too small to stress, and how numbers are written."""

from collections.abc import Sequence

TRIVIAL_PCT = 1
TRACE_EFFUSION_ML = 20
SPECK_MM3 = 20  # of calcification: a grain of about 3 mm
FOCAL_ML = 1  # a ball of 12 mm, which is worth naming however little of the lung it takes up
CLUSTER_NODULES = 5

_SMALL_COUNTS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def share(pct: float) -> str:
    """A percentage for a table. Only nothing is 0, and only everything is 100."""
    if 0 < pct < TRIVIAL_PCT:
        return "<1"
    return ">99" if 99 < round(pct, 3) < 100 else f"{pct:.0f}"


def size(value: float) -> str:
    """A volume or a length for a table: one decimal under 10."""
    if 0 < value < 0.1:
        return "<0.1"
    return f"{value:.1f}" if 0 < value < 9.95 else f"{value:,.0f}"


def probability(value: float) -> str:
    """Only certainty is 0 or 1."""
    return "<0.01" if 0 < value < 0.005 else ">0.99" if 0.995 <= value < 1 else f"{value:.2f}"


def spoken_share(pct: float) -> str:
    return _in_words(share(pct)) + "%"


def spoken_size(value: float, unit: str) -> str:
    """A volume for a sentence: to the nearest ten from 100, as no outline is truer than that."""
    return f"{_in_words(size(round(value, -1) if value >= 100 else value))}\N{NO-BREAK SPACE}{unit}"


def spoken_length(mm: float) -> str:
    return f"{max(mm, 1):.0f}\N{NO-BREAK SPACE}mm"


def spoken_count(count: int) -> str:
    return _SMALL_COUNTS[count] if count < len(_SMALL_COUNTS) else f"{count:,}"


def counted(count: int, one: str, many: str) -> str:
    return f"{spoken_count(count)} {one if count == 1 else many}"


def superlative(count: int) -> str:
    return "larger" if count == 2 else "largest"


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def _in_words(number: str) -> str:
    return number.replace("<", "under ").replace(">", "over ")
