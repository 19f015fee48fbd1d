"""Labels about one lung or the other: a pair such as CavernsLeft and CavernsRight, or the classes left and right."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.errors import some
from tbdask.inputs.labels.classes import answer, category_key, holds_numbers
from tbdask.inputs.spelling import heading_key

_OPPOSITE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_SIDE = re.compile(r"(?i:left|right|(?<![a-z])[lr](?![a-z]))|(?<=[a-z])[LR]$")
_SIDE_WORD = re.compile(r"(?<![a-zA-Z])(?i:left|right)|Left|Right")  # alone, RIF_R and Upright name no side
_WHOLE_SIDE_WORD = re.compile(
    rf"(?:{_SIDE_WORD.pattern})(?:(?<=t)(?![a-z])|(?![a-zA-Z])|(?=(?i:lung)))"
)  # not Leftover


class SidedLabel(NamedTuple):
    """`topic` is the heading's key without its side. `leaning` is by scan: 1 for left, −1 for right, or else 0."""

    name: str
    topic: str
    leaning: pd.Series


def sided_labels(targets: pd.DataFrame) -> list[SidedLabel]:
    """Those whose classes say beyond doubt which lung has more."""
    found = []
    for left, right in _partners(targets.columns).items():
        if _is_left(left) and (more := _amounts(targets[left]) - _amounts(targets[right])).notna().any():
            found.append(SidedLabel(f"{left} and {right}", heading_key(_SIDE.sub("", left)), np.sign(more.fillna(0))))
    for label, column in targets.items():
        if sides := _partners(column.cat.categories):
            leaning = column.astype(object).map({name: 1 if _is_left(name) else -1 for name in sides})
            found.append(SidedLabel(label, heading_key(label), leaning.fillna(0)))
    return found


def swap_sides(targets: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The labels with left and right exchanged, and a note. A label without a partner takes the other side's name."""
    partners = _partners(targets.columns)
    swapped, changes = {}, []
    for label, column in targets.items():
        name = label if label in partners or not _SIDE_WORD.search(label) else mirrored(label)
        source = partners.get(label, label)
        swapped[name] = targets[source]
        if name != source:
            changes.append(f"{name} is the table's {source}")
        elif sides := _partners(column.cat.categories):
            exchanged = {old: sides.get(old, old) for old in column.cat.categories}
            swapped[name] = column.astype(object).map(exchanged).astype(column.dtype)
            changes.append(f"the classes of {label}")
    note = (
        f"Left and right were swapped: {some(changes)}." if changes else "No label names a side, so none was swapped."
    )
    return pd.DataFrame(swapped), note


def topics(labels: Mapping[str, Sequence[str]]) -> list[tuple[str, int]]:
    """A name and a side (RIGHT, LEFT or 0) for each label, given its classes. Only a pair shares a name."""
    found = {label: (label, _side(word[0]) if (word := _only(_WHOLE_SIDE_WORD, label)) else 0) for label in labels}
    alike: dict[tuple[str, str], dict[int, re.Match[str]]] = defaultdict(dict)
    for label in labels:
        if word := _only(_WHOLE_SIDE_WORD, label) or _only(_SIDE, label):
            alike[heading_key(label[: word.start()]), heading_key(label[word.end() :])][_side(word[0])] = word
    taken = set(map(heading_key, labels))
    for pair in (pair for pair in alike.values() if len(pair) == 2):
        left, right = pair[LEFT].string, pair[RIGHT].string
        shared = _unused(_without(pair[LEFT]), taken) if _meanings(labels[left]) == _meanings(labels[right]) else None
        found |= {left: (shared or left, LEFT), right: (shared or right, RIGHT)}
        taken.add(heading_key(shared or left))
    return list(found.values())


def _only(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    found = list(pattern.finditer(text))
    return found[0] if len(found) == 1 else None


def _side(word: str) -> int:
    return LEFT if _is_left(word) else RIGHT


def _without(word: re.Match[str]) -> str:
    """`Cavity (left)` is `Cavity`, and `CTR_left_lung` is `CTR_lung`."""
    before, after = word.string[: word.start()], word.string[word.end() :]
    if before.endswith(("(", "[")) and after.startswith((")", "]")):
        before, after = before[:-1], after[1:]
    return (before + (after if before[-1:].isalnum() else after.lstrip(" _.,-"))).strip(" _.,:-") or "Lung"


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"{name} per lung", taken) if heading_key(name) in taken else name


def _meanings(classes: Sequence[str]) -> list[bool | str]:
    return [category_key(name) if (said := answer(name)) is None else said for name in classes]


def swapped_classes(classes: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """The labels and classes that `swap_sides` turns into these."""
    empty = pd.DataFrame({label: pd.Categorical([], names) for label, names in classes.items()})
    return {label: tuple(column.cat.categories) for label, column in swap_sides(empty)[0].items()}


def _partners(names: Collection[str]) -> dict[str, str]:
    """Each heading or class whose opposite is there too, with that opposite."""
    by_key = {heading_key(name): name for name in names}
    mirrors = {name: by_key.get(heading_key(mirrored(name)), name) for name in names}
    return {name: mirror for name, mirror in mirrors.items() if mirror != name}


def mirrored(text: str) -> str:
    def opposite(found: re.Match[str]) -> str:
        word = _OPPOSITE[found[0].lower()]
        return word.upper() if found[0].isupper() else word.title() if found[0].istitle() else word

    return _SIDE.sub(opposite, text)


def _is_left(text: str) -> bool:
    return _SIDE.findall(text)[0][0] in "lL"


def _amounts(column: pd.Series) -> pd.Series:
    """Yes and no, or grades from 0. Otherwise NaN: of 1 and 2, either may mean yes."""
    names = list(column.cat.categories)
    answers = {name: answer(name) for name in names}
    if None not in answers.values():
        return column.astype(object).map(answers).astype(float)
    return column.astype(float) if "0" in names and holds_numbers(column) else pd.Series(np.nan, column.index)
