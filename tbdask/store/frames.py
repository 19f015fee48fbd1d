"""The Parquet tables as Dask dataframes. A partition holds whole scans."""

from collections.abc import Mapping, Sequence
from functools import reduce

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from tbdask.store.folder import OutputFolder
from tbdask.store.records import key_of
from tbdask.store.scan import ScanStore
from tbdask.store.tables import read_rows

_SCANS_PER_PARTITION, _DEEP_SCANS_PER_PARTITION = 64, 4


def lazy_table(folder: OutputFolder, tables: Sequence[str], keys: Mapping[str, object]) -> dd.DataFrame:
    """The rows of the scans in `keys`, whose values identify their content. Tables join on shared columns."""
    stores = [folder.scan(scan) for scan in keys]
    step = _DEEP_SCANS_PER_PARTITION if "deep" in tables else _SCANS_PER_PARTITION
    partitions = [tuple(stores[start : start + step]) for start in range(0, max(len(stores), 1), step)]
    meta = _read_partition((), tables)
    frame: dd.DataFrame = dd.from_map(_read_partition, partitions, tables=tables, _content=key_of(keys), meta=meta)
    return frame


def _read_partition(
    stores: Sequence[ScanStore], tables: Sequence[str], columns: Sequence[str] | None = None, _content: str = ""
) -> pd.DataFrame:
    """`_content` goes into the task's name, or a scheduler would hand out what it holds from the same paths."""
    needed = columns if len(tables) == 1 else None
    parts = (read_rows(table, [store.rows(table) for store in stores], needed) for table in tables)
    joined = reduce(pd.merge, (part.to_pandas(types_mapper=_keeping_lists) for part in parts))
    return joined[list(columns)] if columns else joined


def _keeping_lists(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Dask would turn a column of objects into text."""
    return pd.ArrowDtype(kind) if pa.types.is_large_list(kind) else None
