"""A table read for a saved model, which has settled the labels, their classes and the clinical columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.labels.classes import answer, category_key, filled
from tbdask.inputs.labels.clinical import as_categories, as_numbers
from tbdask.inputs.labels.columns import find_column
from tbdask.inputs.labels.ids import Names
from tbdask.inputs.spelling import heading_key


@dataclass(frozen=True)
class Expected:
    """`classes` has each label's class names in order. `clinical` says of each column whether it holds numbers."""

    classes: Mapping[str, Sequence[str]]
    clinical: Mapping[str, bool]


def read_expected(
    rows: pd.DataFrame, expected: Expected, targets: Sequence[str] | None, clinical: Sequence[str] | None, names: Names
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The classes and the clinical values by row, under the model's names, and notes."""
    labels = _chosen(expected, targets) if targets else _among(rows, expected.classes)
    columns = {label: _to_known(_cells(rows, label), expected.classes[label], names) for label in labels}
    classes = pd.DataFrame(columns, rows.index).dropna(axis=1, how="all")
    given = _among(rows, expected.clinical)
    if classes.columns.empty and not given:
        raise UsageError(
            f"no column ({some(filter(None, rows.columns))}) has values for the model's labels or clinical columns "
            f"({', '.join([*(labels or expected.classes), *expected.clinical])}). "
            "Name the columns as the model does, or leave out --labels."
        )
    values = {}
    for name, is_numeric in expected.clinical.items():
        cells = _cells(rows, name) if name in given else pd.Series("", rows.index, dtype=object, name=name)
        values[name] = as_numbers(cells, names) if is_numeric else as_categories(cells)
    notes = _notes(expected, [] if targets else [*classes], given, clinical or ())
    return classes, pd.DataFrame(values, rows.index), list(notes)


def _among(rows: pd.DataFrame, wanted: Mapping[str, object]) -> list[str]:
    keys = set(map(heading_key, rows.columns))
    return [name for name in wanted if heading_key(name) in keys]


def _cells(rows: pd.DataFrame, name: str) -> pd.Series:
    return rows[find_column(rows, name, "--targets")]


def _chosen(expected: Expected, targets: Sequence[str]) -> list[str]:
    known = set(map(heading_key, expected.classes))
    if unknown := [name for name in targets if heading_key(name) not in known]:
        raise UsageError(
            f"the model does not predict {some(unknown)}. Give --targets some of: {', '.join(expected.classes)}."
        )
    return [label for label in expected.classes if heading_key(label) in map(heading_key, targets)]


def _to_known(cells: pd.Series, classes: Sequence[str], names: Names) -> pd.Series:
    by_key = {category_key(name): name for name in classes}
    by_answer = {answer(name): name for name in classes}
    if set(by_answer) != {False, True} or len(classes) > 2:  # of 1 and 2, either may mean yes
        by_answer = {}
    given = filled(cells, signed="-" in classes)
    known = given.map(lambda cell: by_key.get(category_key(cell), by_answer.get(answer(cell))))
    known = known.mask(given.isin(classes), given)
    if len(unknown := given[known.isna()]):
        raise UsageError(
            f"column '{cells.name}' has classes that the model does not know: {names.quoted(unknown)}. "
            f"Write one of {', '.join(classes)}, or clear the cell."
        )
    return known.astype(object).reindex(cells.index).astype(pd.CategoricalDtype(list(classes), ordered=True))


def _notes(expected: Expected, labels: Sequence[str], given: Sequence[str], asked: Sequence[str]) -> Iterator[str]:
    if labels and (absent := [label for label in expected.classes if label not in labels]):
        yield f"Labels that the table lacks are predicted, but not scored: {some(absent)}."
    if given:
        yield f"Clinical columns: {some(given)}. The saved model uses them."
    if absent := [name for name in expected.clinical if name not in given]:
        yield f"The table lacks clinical columns of the model, which count as missing for every scan: {some(absent)}."
    if unused := [name for name in asked if heading_key(name) not in map(heading_key, expected.clinical)]:
        yield f"The saved model does not use: {some(unused)}."
