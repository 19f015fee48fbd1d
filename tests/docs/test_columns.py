"""The manual names every column of every table, and no other."""

import re

import pytest

from tbdask.models.comparison import CLASSIFIERS
from tbdask.models.scores import Difference, LabelScores, ModelScores
from tbdask.store.measurements import measurements_table
from tbdask.store.summary import ScanRow
from tbdask.store.tables import SCHEMAS
from tests.docs.manual import ROOT, table_rows

DECLARED = {
    ("columns", "scans.csv"): ScanRow._fields,
    ("columns", "measurements.csv"): measurements_table([])[0],
    **{("columns", f"tables/{name}"): schema.names for name, schema in SCHEMAS.items()},
    ("evaluation", "metrics.csv"): LabelScores.model_fields,
    ("evaluation", "models.csv"): ModelScores.model_fields,
    ("evaluation", "differences.csv"): Difference.model_fields,
    ("voting", "feature_sets.csv"): ("features", *CLASSIFIERS),
}
PARTS = {part: values for (part,), values in table_rows(ROOT / "docs" / "columns.md", "Columns")}


def expanded(pattern):
    if not (part := re.search(r"<(?:(\d+)\.\.(\d+)|\w+)>", pattern)):
        return [pattern]
    first, last = part.groups()
    values = [f"{n:0{len(first)}}" for n in range(int(first), int(last) + 1)] if first else PARTS[part[0]]
    return [name for value in values for name in expanded(pattern.replace(part[0], value, 1))]


@pytest.mark.parametrize(("page", "table"), DECLARED)
def test_a_table_is_described_column_by_column(page, table):
    rows = table_rows(ROOT / "docs" / f"{page}.md", f"`{table}`")
    described = [name for patterns, *_ in rows for pattern in patterns for name in expanded(pattern)]
    assert sorted(described) == sorted(DECLARED[page, table])
