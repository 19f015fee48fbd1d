"""From a column of cells to classes."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from tbdask.inputs.spelling import is_missing

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_POSITIVE_OF = dict.fromkeys(["0", "no", "n", "false", "low", "negative", "-"], False) | dict.fromkeys(
    ["1", "yes", "y", "true", "high", "positive", "+"], True
)
_PRESENCE = {"absent": False, "present": True, "neg": False, "pos": True}
_IN_FULL = {"y": "yes", "true": "yes", "n": "no", "false": "no"} | {
    "+": "positive",
    "pos": "positive",
    "-": "negative",
    "neg": "negative",
}
_MOST_CLASSES = 12
_FEW_CLASSES = 5


def to_classes(cells: pd.Series) -> pd.Series:
    """An ordered categorical with NaN for missing cells. Of two classes, the second is the positive one."""
    names = {cell: plain(cell) for cell in filled(cells).unique()}
    ranks = _ranks(names.values())
    name_of_rank = {ranks[name]: name for name in sorted(ranks, reverse=True)}
    classes = cells.map({cell: name_of_rank[ranks[name]] for cell, name in names.items()}).astype(object)
    return classes.astype(pd.CategoricalDtype([name_of_rank[rank] for rank in sorted(name_of_rank)], ordered=True))


def filled(cells: pd.Series, signed: bool = False) -> pd.Series:
    """The cells that hold a value. A dash does so only if the column is `signed`, or has a plus too."""
    signed = signed or "+" in cells.to_numpy()
    return cells.loc[[row for row, cell in cells.items() if not is_missing(cell) or (signed and cell == "-")]]


def holds_classes(classes: pd.Series) -> bool:
    """False for measurements and free text: fractions, many values, or values that hardly repeat."""
    names = classes.cat.categories
    fractions = any(_NUMBER.fullmatch(name) and not float(name).is_integer() for name in names)
    most = min(_MOST_CLASSES, max(_FEW_CLASSES, classes.count() // 2))
    return len(names) <= (2 if fractions else most)


def holds_numbers(classes: pd.Series) -> bool:
    return all(map(_NUMBER.fullmatch, classes.cat.categories))


def yes_or_no(cell: str) -> bool | None:
    return _POSITIVE_OF.get(plain(cell).casefold())


def answer(cell: str) -> bool | None:
    """As `yes_or_no`, and for words such as present and absent."""
    return _PRESENCE.get(plain(cell).casefold(), yes_or_no(cell))


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def category_key(cell: str) -> str:
    """`Ex-smoker` and `ex_smoker` are `ex smoker`, and `Y` is `yes`. Signs count, as in `A+` and `<5`."""
    text = re.sub(r"(?<=[^\W\d])[ _-]+(?=\w)", " ", plain(cell).casefold())
    return _IN_FULL.get(text, text)


def plain(cell: str) -> str:
    """`1.0`, `1,0` and `01` are `1`; `yes.` and full-width letters are `yes`."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").removesuffix(".")
    return f"{float(text.replace(',', '.')):.15g}" if _NUMBER.fullmatch(text) else text


def _ranks(names: Iterable[str]) -> dict[str, tuple[float, str]]:
    """Sort keys, equal for names of one class: no before yes, or else numbers by value and then words."""
    folded = {name: name.casefold() for name in names}
    if all(word in _POSITIVE_OF for word in folded.values()):
        return {name: (_POSITIVE_OF[word], "") for name, word in folded.items()}
    return {name: (float(name if _NUMBER.fullmatch(name) else "inf"), word) for name, word in folded.items()}
