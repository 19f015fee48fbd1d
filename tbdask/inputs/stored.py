"""What a decoder hands over, whatever the format. The rules about geometry, units and sides start from here."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import Shape, Vector
from tbdask.errors import ScanError
from tbdask.locations import Location

MAX_VOXELS = 2_000_000_000
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class StoredImage:
    """A header's claims, and a way to the voxels. Lengths are in millimetres, and axes in file order."""

    path: Location | str
    """What messages call it."""
    shape: Shape
    spacing_mm: Vector
    affines: Mapping[str, NDArray[np.float64]]
    """Every map to RAS that the header sets, under the format's name for it; the most trusted first."""
    dtype: np.dtype[Any]
    slabs: Callable[[], Iterator[NDArray[Any]]]
    """Yields the stored values a few slices at a time, indexed [k, j, i]."""
    slope: float = 1.0
    intercept: float = 0.0
    data_file: Location | None = None
    """Where the voxels are, if apart from the header."""
    flags: tuple[str, ...] = ()
    slice_mm: float | None = None
    """Between most of the slices, where they were interpolated onto a finer grid."""
    kernel: str = ""
    vendor: str = ""

    def __post_init__(self) -> None:
        if prod(self.shape) > MAX_VOXELS:
            raise ScanError(
                f"{self.path}: the header claims {times(self.shape)} voxels, over the limit of {MAX_VOXELS:,}. "
                "If that is true, crop the image to the chest; otherwise export it again."
            )
        if min(self.shape) < 2:
            raise ScanError(f"{self.path}: {times(self.shape)} voxels are not a volume. Export the whole series.")

    def read_into[Scalar: np.generic](self, voxels: NDArray[Scalar], lowest: int, highest: int) -> NDArray[Scalar]:
        """Fill an array in file order with the values: scaled, rounded and clipped, with NaN as the lowest.

        Only a slab at a time exists in any wider type.
        """
        start = 0
        for slab in self.slabs():
            voxels.T[start : start + len(slab)] = self._whole(slab, lowest).clip(lowest, highest)
            start += len(slab)
        return voxels

    def _whole(self, slab: NDArray[Any], lowest: int) -> NDArray[Any]:
        if slab.dtype.kind != "f" and (self.slope, self.intercept) == (1, 0):
            return slab
        values = slab.astype(np.result_type(slab.dtype, np.float32))
        with np.errstate(over="ignore", invalid="ignore"):  # Some writers pad with the largest float.
            values *= self.slope
            values += self.intercept
        np.fmax(np.rint(values, out=values), lowest, out=values)
        return values


def times(lengths: tuple[float, ...]) -> str:
    """Such as '512 × 512 × 133', for messages."""
    return " × ".join(f"{length:g}" for length in lengths)
