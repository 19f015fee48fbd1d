"""The Parquet tables as Dask dataframes. A partition holds whole scans."""

from collections.abc import Callable, Collection, Mapping, Sequence

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from tbdask.locations import Location
from tbdask.store.folder import OutputFolder
from tbdask.store.records import key_of
from tbdask.store.tables import read_rows

Vet = Callable[[], None] | None

_SCANS_PER_PARTITION, _DEEP_SCANS_PER_PARTITION = 32, 4


def partitioned(scans: Sequence[str], tables: Collection[str]) -> list[Sequence[str]]:
    """Few enough scans at a time for the largest of these tables."""
    step = _DEEP_SCANS_PER_PARTITION if "deep" in tables else _SCANS_PER_PARTITION
    return [scans[start : start + step] for start in range(0, max(len(scans), 1), step)]


def lazy_table(
    folder: OutputFolder, table: str, partitions: Sequence[Sequence[str]], keys: Mapping[str, object], vet: Vet = None
) -> dd.DataFrame:
    """`keys` identify each scan's content. Each task first calls `vet`."""
    files = [tuple(folder.scan(scan).rows(table) for scan in scans) for scans in partitions]
    content = key_of([keys[scan] for scans in partitions for scan in scans])
    meta = _read_partition((), table)
    frame: dd.DataFrame = dd.from_map(_read_partition, files, table=table, vet=vet, _content=content, meta=meta)
    return frame


def _read_partition(
    files: Sequence[Location], table: str, columns: Sequence[str] | None = None, vet: Vet = None, _content: str = ""
) -> pd.DataFrame:
    """`_content` goes into the task's name, or a scheduler would hand out what it holds from the same paths."""
    if vet:
        vet()
    return read_rows(table, files, columns).to_pandas(types_mapper=_keeping_lists)


def _keeping_lists(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Dask would turn a column of objects into text."""
    return pd.ArrowDtype(kind) if pa.types.is_large_list(kind) else None
