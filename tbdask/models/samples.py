"""From the rows of the feature tables to what each estimator takes of a scan."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tbdask.arrays import Floats, Indices, Reals
from tbdask.models.learner import Frames
from tbdask.texture.slices import FAMILIES

Slices = dict[str, NDArray[Any]]  # by family, [slice, value]


def descriptors_by_scan(frames: Frames) -> dict[str, Reals]:
    rows = frames["descriptors"].set_index("scan")
    return dict(zip(rows.index, rows.to_numpy(np.float64), strict=True))


def nodes_by_scan(frames: Frames) -> dict[str, Floats]:
    rows = frames["embeddings"].drop(columns="node").set_index("scan")
    return {scan: own.to_numpy(np.float32) for scan, own in rows.groupby("scan")}


def slices_by_scan(frames: Frames) -> dict[str, Slices]:
    """Both tables have rows for the same slices, in order."""
    scans: dict[str, Slices] = {}
    for table, rows in frames.items():
        for scan, own in rows.groupby("scan"):
            families = {"deep": np.stack(own["deep"].to_numpy())} if table == "deep" else _handcrafted(own)
            scans.setdefault(scan, {}).update(families)
    return scans


def slice_count(slices: Slices) -> int:
    return len(next(iter(slices.values())))


def spaced(slices: Slices, most: int) -> Slices:
    """A copy of up to `most` of them, and of one at least."""
    kept = evenly_spaced(slice_count(slices), max(most, 1))
    return {family: values[kept] for family, values in slices.items()}


def evenly_spaced(count: int, most: int) -> Indices:
    """The middles of up to `most` equal runs of `count` items."""
    kept = min(most, count)
    return (2 * np.arange(kept) + 1) * count // (2 * kept)


def _handcrafted(rows: pd.DataFrame) -> Slices:
    """Lungs that were described apart stand side by side, so that a label can depend on one. An absent one is zeros."""
    slices, slice_of_row = np.unique(rows["slice"], return_inverse=True)
    lungs, lung_of_row = 1 if rows["side"].iloc[0] == "both" else 2, (rows["side"] == "left").to_numpy(np.intp)
    families = {}
    for family, names in FAMILIES.items():
        values = np.zeros((len(slices), lungs, len(names)), np.float32)
        values[slice_of_row, lung_of_row] = rows[list(names)]
        families[family] = values.reshape(len(slices), -1)
    return families
