"""From the positions that slices have to an even grid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.errors import ScanError

MAX_MISSING_MM = 5  # in one place; or one slice, if that is more

_SAME_MM = 0.05
_ROUNDING_MM, _ROUNDING_SLICES = 0.11, 0.1  # Some scanners give positions to a tenth of a millimetre.
_GAP = 1.6  # times the steps beside it


class Levels(NamedTuple):
    """The distinct positions along a stack's normal, in order."""

    heights_mm: NDArray[np.float64]
    slices: list[NDArray[np.intp]]  # those that lie at each

    @classmethod
    def of(cls, heights_mm: NDArray[np.float64]) -> Levels:
        order = np.argsort(heights_mm, kind="stable")
        slices = np.split(order, np.flatnonzero(np.diff(heights_mm[order]) > _SAME_MM) + 1)
        return cls(heights_mm[[level[0] for level in slices]], slices)

    @property
    def extent_mm(self) -> float:
        return float(self.heights_mm[-1] - self.heights_mm[0])

    @property
    def usual_step_mm(self) -> float:
        """Over most of the length."""
        steps_mm = np.diff(self.heights_mm)
        return float(np.quantile(steps_mm, 0.5, weights=steps_mm, method="inverted_cdf"))


def even_grid(
    heights_mm: NDArray[np.float64], thickness_mm: NDArray[np.float64]
) -> tuple[NDArray[np.float64], list[str]]:
    """Each slice of the grid as a fractional index into the levels, and a flag for each repair; or ScanError."""
    count, steps_mm = len(heights_mm), np.diff(heights_mm)
    drift_mm = np.abs(heights_mm - np.linspace(heights_mm[0], heights_mm[-1], count)).max()
    if drift_mm <= max(_ROUNDING_MM, _ROUNDING_SLICES * steps_mm.mean()):
        return np.arange(count, dtype=np.float64), []
    covered_mm = np.maximum(thickness_mm[1:], thickness_mm[:-1])
    usual_mm = np.maximum(_steps_beside(steps_mm), covered_mm)
    # Thin slices far apart, in a series that is otherwise fine, are several gaps in a row.
    fine_mm = np.maximum(np.quantile(steps_mm, 0.1), covered_mm)
    usual_mm = np.where((covered_mm > 0) & (usual_mm > fine_mm + MAX_MISSING_MM), fine_mm, usual_mm)
    is_gap = steps_mm > _GAP * usual_mm
    missing_mm = (steps_mm - usual_mm) * is_gap
    if (too_wide := missing_mm > np.maximum(MAX_MISSING_MM, usual_mm) + 2 * _ROUNDING_MM).any():
        gap = np.argmax(missing_mm * too_wide)
        raise ScanError(
            f"slices are missing: there is a gap of {steps_mm[gap]:.4g} mm between the positions "
            f"{heights_mm[gap]:.1f} and {heights_mm[gap + 1]:.1f} mm, where slices are {usual_mm[gap]:.3g} mm apart. "
            f"Up to {MAX_MISSING_MM} mm, or one slice, can be filled in. Export the whole series again."
        )
    regular_mm = steps_mm[~is_gap]
    finest_mm = regular_mm[regular_mm < np.quantile(regular_mm, 0.1) + 2 * _ROUNDING_MM].mean()
    finest_mm = max(finest_mm, thickness_mm.min() / 4)  # where blocks overlap, slices can almost coincide
    grid_mm = np.linspace(heights_mm[0], heights_mm[-1], round(steps_mm.sum() / finest_mm) + 1)
    indices = np.interp(grid_mm, heights_mm, np.arange(count))
    nearest = np.round(indices)
    indices = np.where(np.abs(heights_mm[nearest.astype(int)] - grid_mm) <= _ROUNDING_MM, nearest, indices)
    flags = [f"missing slices interpolated ({missing_mm.sum():.3g} mm in all)"] if is_gap.any() else []
    if np.ptp(regular_mm) > 2 * _ROUNDING_MM or not flags:
        flags.append(f"slice spacing varies from {regular_mm.min():.3g} to {regular_mm.max():.3g} mm, interpolated")
    return indices, flags


def _steps_beside(steps_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    """The spacing that holds around each step: the coarser of the two sides, where spacing changes."""
    sides = [(steps_mm[max(0, step - 3) : step], steps_mm[step + 1 : step + 4]) for step in range(len(steps_mm))]
    usual_mm = np.median(steps_mm)
    return np.array([max(np.median(side) if len(side) == 3 else usual_mm for side in pair) for pair in sides])
