"""From a column of cells to a clinical input: numbers, or a few categories. Category names end up in saved models."""

import math
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tbdask.errors import UsageError
from tbdask.inputs.dates import DateOrder, read_date
from tbdask.inputs.headings import is_key_heading
from tbdask.inputs.labels.classes import answer, category_key, filled, is_number, plain
from tbdask.inputs.labels.ids import Names
from tbdask.inputs.spelling import heading_key

_NOT_RECORDED = re.compile(r"n[./]?[dk]|unk|not (done|known|available|applicable|recorded|tested|measured)|no data")
_PERSONAL_HEADING = re.compile(
    r"(first|last|full|family|given|sur|fore)name|initials|dob|birthda(te|y)|dateof\w+|accession(no|number)?"
    r"|(record|hospital|sample|lab|insurance)(id|no|nr|number)|(tele)?phone(no|number)?|address|e?mail"
)
_SEXES = dict.fromkeys(["m", "man"], "male") | dict.fromkeys(["f", "w", "woman"], "female")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SERIAL = re.compile(r"0\d{3,}|\d{7,}")
_FEW, _MOST_CATEGORIES, _LONGEST_CATEGORY = 5, 30, 40
_REPEATS = 3  # of a word among numbers, for it to be a code and no slip
_SHORTEST_RUN = 20  # of consecutive numbers, for them to count rows
_ARRANGEMENTS = 500  # of a target's classes; with fewer, a column may equal it by chance
_LEAVE_OUT = "Choose other columns with --clinical."


def to_clinical(cells: pd.Series, patients: pd.Series, names: Names) -> pd.Series:
    """float64 or text, whichever the cells hold, with NaN for missing ones. Both series are by row."""
    given = _recorded(cells)
    texts = given.map(plain)
    if kind := _personal(given):
        raise UsageError(f"column '{cells.name}' holds {kind}, which do not belong in a model. {_LEAVE_OUT}")
    if all(answer(text) is not None for text in texts) or _is_measured(texts):
        return as_numbers(cells, names)
    categories = as_categories(cells)
    if _is_free_text(categories.dropna(), patients):
        raise UsageError(
            f"column '{cells.name}' looks like free text, names or ids ({categories.nunique()} values in "
            f"{categories.count()} rows), which would end up in the saved model. Write numbers without units, or "
            f"group the values into a few short categories. Or else: {_LEAVE_OUT}"
        )
    return categories


def as_numbers(cells: pd.Series, names: Names) -> pd.Series:
    given = _recorded(cells)
    if not (answers := given.map(answer)).hasnans:
        return answers.astype(float).reindex(cells.index)
    numbers = pd.Series([float(text) if is_number(text) else np.nan for text in map(plain, given)], given.index)
    if len(strays := given[numbers.isna()]):
        raise UsageError(
            f"column '{cells.name}' must hold numbers, or yes and no, but has {names.quoted(strays)}. Write each as "
            "a plain number, without a unit or a sign such as >, or clear it. Categories must be words in every row."
        )
    if len(commas := given[given.str.contains(",")]) and all(map(_THOUSANDS.fullmatch, commas)):
        raise UsageError(
            f"in column '{cells.name}', the comma in {names.quoted(commas)} may mark decimals or thousands. "
            "Write decimals with a point, and thousands without a mark."
        )
    return numbers.reindex(cells.index).rename(cells.name)


def as_categories(cells: pd.Series) -> pd.Series:
    """In lower case and without abbreviations, so that another table spells them as the model does."""
    given = _recorded(cells)
    keys = [category_key(cell) for cell in given]
    if re.search("sex|gender", heading_key(str(cells.name))):
        keys = [_SEXES.get(key, key) for key in keys]
    spaced = {key.replace(" ", ""): key for key in sorted(set(keys), reverse=True)}
    categories = [spaced[key.replace(" ", "")] for key in keys]
    return pd.Series(categories, given.index, dtype=object, name=cells.name).reindex(cells.index)


def refuse_copies(clinical: pd.DataFrame, targets: pd.DataFrame) -> None:
    for name, label in _copies(clinical, targets):
        raise UsageError(
            f"the clinical column '{name}' is the target '{label}' in other words, so a model would only read it off. "
            + _LEAVE_OUT
        )


def _copies(clinical: pd.DataFrame, targets: pd.DataFrame) -> Iterator[tuple[str, str]]:
    for label, classes in targets.items():
        for name, values in clinical.items():
            both = pd.DataFrame({"value": values, "class": classes.astype(object)}).dropna()
            counts = both["class"].value_counts()
            is_score = heading_key(label) == "svrseverity" and both["value"].isin(range(1, 6)).all()
            tells_class = len(both.drop_duplicates()) == both["value"].nunique()
            if tells_class and (is_score or both["value"].nunique() == len(counts)) and _is_beyond_chance(counts):
                yield name, label


def _is_beyond_chance(counts: pd.Series) -> bool:
    return math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts) > math.log(_ARRANGEMENTS)


def _recorded(cells: pd.Series) -> pd.Series:
    given = filled(cells)
    return given.loc[[row for row, cell in given.items() if not _NOT_RECORDED.fullmatch(plain(cell).casefold())]]


def _personal(given: pd.Series) -> str | None:
    heading, values = str(given.name), set(given)
    if is_key_heading(heading) or _PERSONAL_HEADING.fullmatch(heading_key(heading)):
        return "names, ids or other personal details"
    dates = [text for text in values if any(read_date(text.casefold(), order) for order in DateOrder)]
    if len(dates) > len(values) / 2 and not all(is_number(text) and not text.isdecimal() for text in dates):
        return "dates (an age or a duration can stand for them)"
    if len(values) > _FEW and all(map(str.isdecimal, values)):
        numbers = list(map(int, given))
        counts_rows = len(given) >= _SHORTEST_RUN and numbers[0] <= 1 and set(np.diff(numbers)) == {1}
        if counts_rows or all(map(_SERIAL.fullmatch, values)):
            return "ids"
    return None


def _is_measured(texts: pd.Series) -> bool:
    """True also with stray cells, but not for codes such as 0, 1+, 2+ and scanty."""
    numeric = texts.map(is_number).astype(bool)
    if numeric.all() or texts[numeric].nunique() > _FEW:
        return True
    return bool(numeric.mean() >= 0.5 and texts[~numeric].value_counts().min() < _REPEATS)


def _is_free_text(categories: pd.Series, patients: pd.Series) -> bool:
    """A name repeats with its patient's rows, so patients are counted."""
    owners = patients.loc[categories.index].groupby(categories).nunique()
    hardly_repeated = len(owners) > _FEW and (owners <= 1).mean() > 0.5
    all_different = len(owners) > _FEW - 2 and (owners <= 1).all()
    too_long = max(map(len, owners.index)) > _LONGEST_CATEGORY
    return bool(hardly_repeated or all_different or too_long or len(owners) > _MOST_CATEGORIES)
