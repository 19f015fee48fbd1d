"""Tables of scores, laid out for reading. Columns that it does not know are shown as they come."""

import math
from typing import NamedTuple

from tbdask.report.content import MetricsTable

Value = str | int | float | None

_HEADINGS = {
    "auc": "AUC",
    "naive_bayes": "Naive Bayes",
    "auc_low": "95% interval",
    "majority_accuracy": "Majority-class accuracy",
}
_FAMILIES = {"lbp": "LBP", "haralick": "Haralick", "histogram": "Histogram", "deep": "Deep"}
_TEXT_COLUMNS = ("model", "label", "features")
_COUNT_COLUMNS = ("scans", "patients", "positives", "folds")


class Cell(NamedTuple):
    text: str
    is_text: bool


class Metrics(NamedTuple):
    header: list[Cell]
    rows: list[list[Cell]]


def lay_out_metrics(table: MetricsTable | None) -> Metrics | None:
    if not table or not table[1]:
        return None
    header, rows = table
    shown = [column for column in header if column != "auc_high" or "auc_low" not in header]
    headings = [_HEADINGS.get(column, column.replace("_", " ").capitalize()) for column in shown]
    records = [dict(zip(header, row, strict=True)) for row in rows]
    return Metrics(
        [Cell(heading, column in _TEXT_COLUMNS) for heading, column in zip(headings, shown, strict=True)],
        [[Cell(_text(record, column), column in _TEXT_COLUMNS) for column in shown] for record in records],
    )


def _text(record: dict[str, Value], column: str) -> str:
    value = record.get(column)
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if column == "features":
        return " + ".join(_FAMILIES.get(family, family) for family in str(value).split("+"))
    if isinstance(value, str) or column in _TEXT_COLUMNS:
        return str(value)
    if column == "auc_low":
        return f"{value:.2f} to {_text(record, 'auc_high')}"
    return f"{value:,.0f}" if column in _COUNT_COLUMNS else f"{value:.2f}"
