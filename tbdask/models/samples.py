"""From the rows of the feature tables to what each estimator takes of a scan."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tbdask.arrays import Floats, Reals
from tbdask.texture.slices import FAMILIES

Slices = dict[str, NDArray[Any]]  # by family, [slice, value]


def descriptors_by_scan(rows: pd.DataFrame) -> dict[str, Reals]:
    return dict(zip(rows["scan"], rows.drop(columns="scan").to_numpy(np.float64), strict=True))


def nodes_by_scan(rows: pd.DataFrame) -> dict[str, Floats]:
    return {scan: own.drop(columns=["scan", "node"]).to_numpy(np.float32) for scan, own in rows.groupby("scan")}


def slices_by_scan(rows: pd.DataFrame) -> dict[str, Slices]:
    return {scan: _slices(own) for scan, own in rows.groupby("scan")}


def slice_count(slices: Slices) -> int:
    return len(next(iter(slices.values())))


def spaced(slices: Slices, most: int) -> Slices:
    """A copy of the middle slices of up to `most` equal runs, and of one at least."""
    kept = min(max(most, 1), count := slice_count(slices))
    return {family: values[(2 * np.arange(kept) + 1) * count // (2 * kept)] for family, values in slices.items()}


def _slices(rows: pd.DataFrame) -> Slices:
    """Lungs that were described apart stand side by side, so that a label can depend on one. An absent one is zeros."""
    numbers, first_rows, slice_of_row = np.unique(rows["slice"], return_index=True, return_inverse=True)
    slices: Slices = {}
    if "side" in rows:
        lungs, lung_of_row = 1 if rows["side"].iloc[0] == "both" else 2, (rows["side"] == "left").to_numpy(np.intp)
        for family, names in FAMILIES.items():
            values = np.zeros((len(numbers), lungs, len(names)), np.float32)
            values[slice_of_row, lung_of_row] = rows[list(names)]
            slices[family] = values.reshape(len(numbers), -1)
    if "deep" in rows:
        slices["deep"] = np.stack(rows["deep"].to_numpy()[first_rows])
    return slices
