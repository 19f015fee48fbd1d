"""The Parquet tables: their columns, and one file of each per scan."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tbdask.anatomy.grid import SIDE_NAMES, Grid
from tbdask.arrays import Floats, Indices
from tbdask.findings.results import Lesion
from tbdask.graphs import descriptor
from tbdask.graphs.embeddings import COMPONENTS
from tbdask.graphs.lung_graph import LungGraph
from tbdask.locations import Location, each
from tbdask.store.files import Files
from tbdask.texture import projections
from tbdask.texture.regional import VECTORS
from tbdask.texture.slices import FAMILIES, SliceFeatures

_SCAN = ("scan", pa.string())
_SLICE = ("slice", pa.int32()), ("z_mm", pa.float32())

SCHEMAS = {
    "nodes": pa.schema([
        _SCAN,
        ("node", pa.int32()),
        ("side", pa.string()),
        *((name, pa.float32()) for name in ("x_mm", "y_mm", "z_mm", "volume_ml")),
        *((f"{vector}_{n:02}", pa.float32()) for vector, length in VECTORS.items() for n in range(length)),
    ]),
    "edges": pa.schema([
        _SCAN,
        ("source", pa.int32()),
        ("target", pa.int32()),
        *((f"{vector}_weight", pa.float64()) for vector in VECTORS),
    ]),
    "descriptors": pa.schema([
        _SCAN,
        *((f"{vector}_{name}", pa.float64()) for vector in VECTORS for name in descriptor.NAMES),
    ]),
    "embeddings": pa.schema([
        _SCAN,
        ("node", pa.int32()),
        *((f"{vector}_pc{n + 1}", pa.float32()) for vector in VECTORS for n in range(COMPONENTS)),
    ]),
    "slices": pa.schema([
        _SCAN,
        *_SLICE,
        ("side", pa.string()),
        ("pixels", pa.int32()),
        *((name, pa.float32()) for names in FAMILIES.values() for name in names),
    ]),
    "projections": pa.schema([_SCAN, ("side", pa.string()), *((name, pa.float32()) for name in projections.NAMES)]),
    "deep": pa.schema([_SCAN, *_SLICE, ("deep", pa.large_list(pa.float16()))]),
    "lesions": pa.schema([
        _SCAN,
        ("lesion", pa.int32()),
        *((name, pa.string()) for name in ("kind", "side", "zone")),
        *((name, pa.float32()) for name in ("x_mm", "y_mm", "z_mm", "volume_ml", "diameter_mm", "mean_hu", "wall_mm")),
        ("count", pa.int32()),
    ]),
}  # fmt: skip


def graph_files(scan: str, graph: LungGraph) -> Files:
    layout = graph.layout
    columns = {
        "nodes": [
            np.arange(len(layout.sides)) + 1,
            [SIDE_NAMES[side] for side in layout.sides],
            *layout.centres_mm.T[::-1],
            layout.volumes_ml,
            *(channel for vector in VECTORS for channel in graph.features[vector].T),
        ],
        "edges": [*(layout.edges.T + 1), *(graph.weights[vector] for vector in VECTORS)],
        "descriptors": [[value] for vector in VECTORS for value in graph.descriptors[vector]],
    }
    for name, values in columns.items():
        yield _file(name, scan, values)


def embedding_files(scan: str, nodes: Indices, embeddings: Mapping[str, Floats]) -> Files:
    yield _file("embeddings", scan, [nodes, *(column for vector in VECTORS for column in embeddings[vector].T)])


def slice_files(scan: str, grid: Grid, found: SliceFeatures) -> Files:
    sides = [SIDE_NAMES.get(side, "both") for side in found.sides]
    yield _file("slices", scan, [*_placed(found.slices, grid), sides, found.pixels, *found.values.T])


def projection_files(scan: str, by_side: Mapping[int, Floats]) -> Files:
    yield _file("projections", scan, [[SIDE_NAMES[side] for side in by_side], *np.column_stack([*by_side.values()])])


def deep_files(scan: str, grid: Grid, slices: Indices, values: NDArray[np.float16]) -> Files:
    lists = pa.LargeListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())
    yield _file("deep", scan, [*_placed(slices, grid), lists])


def _placed(slices: Indices, grid: Grid) -> tuple[Indices, Floats]:
    return slices, (grid.origin_mm[0] + grid.spacing_mm[0] * slices).astype(np.float32)


def _file(table: str, scan: str, columns: Sequence[Any]) -> tuple[str, bytes]:
    return table, parquet(pa.Table.from_arrays([[scan] * len(columns[0]), *columns], schema=SCHEMAS[table]))


def lesion_files(scan: str, lesions: Sequence[Lesion]) -> Files:
    rows = [
        asdict(lesion)
        | dict(zip(("z_mm", "y_mm", "x_mm"), lesion.centre_mm, strict=True))
        | {"scan": scan, "lesion": number, "side": SIDE_NAMES[lesion.side]}
        for number, lesion in enumerate(lesions, start=1)
    ]
    yield "lesions", parquet(pa.Table.from_pylist(rows, SCHEMAS["lesions"]))


def parquet(table: pa.Table) -> bytes:
    pq.write_table(table, file := io.BytesIO(), use_dictionary=["scan", "side"], write_statistics=["scan"])
    return file.getvalue()


def read_rows(table: str, files: Sequence[Location], columns: Sequence[str] | None = None) -> pa.Table:
    def read(file: Location) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(columns, use_threads=False)

    if not files:
        return SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)
    return pa.concat_tables(each(read, files, at=files[0]))
