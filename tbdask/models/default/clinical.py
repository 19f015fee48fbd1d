"""Clinical and acquisition columns as numbers, and in words."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tbdask.arrays import Indices
from tbdask.models.default.profiles import Record
from tbdask.models.default.scaling import FEWEST_KNOWN
from tbdask.models.default.variables import Source, Variables

NUMBER = ""  # in place of a category


def columns_in(records: Sequence[Record], patients: Indices) -> list[tuple[str, str]]:
    """The numeric columns and the categories that enough patients have. One patient's own category may be a name."""
    owners = defaultdict(set)
    for record, patient in zip(records, patients.tolist(), strict=True):
        for column, value in record.items():
            owners[column, value if isinstance(value, str) else NUMBER].add(patient)
    return sorted(key for key, own in owners.items() if len(own) >= (FEWEST_KNOWN if key[1] == NUMBER else 2))


def clinical_variables(
    table: str, records: Sequence[Record], columns: Sequence[tuple[str, str]], samples: int
) -> Variables:
    rows = [[_number(record.get(column), category) for column, category in columns] for record in records]
    values = np.array(rows, np.float64).reshape(len(records), len(columns)).repeat(samples, axis=0)
    categories = Counter(column for column, _ in columns)
    interest = np.array([1 / categories[column] for column, _ in columns])
    return Variables(np.where(np.isinf(values), np.nan, values), [Source(table, name) for name, _ in columns], interest)


def clinical_phrase(column: str, record: Record) -> str:
    value = record.get(column, "missing")
    return (
        f"{column} {value}"
        if isinstance(value, str)
        else f"{column} {value:.4g}"
        if abs(value) < 1000
        else f"{column} {value:.0f}"
    )


def _number(value: float | str | None, category: str) -> float:
    if category == NUMBER:
        return value if isinstance(value, float) else np.nan
    return np.nan if value is None else float(value == category)
