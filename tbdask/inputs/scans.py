"""From a file to a CT in Hounsfield units on the patient's axes."""

from dataclasses import dataclass
from math import isclose

import numpy as np

from tbdask.anatomy.grid import AIR_HU, Grid, SourceGrid, Volume
from tbdask.anatomy.placement import coincide, from_source_grid, upright_grid
from tbdask.inputs.geometry import locate
from tbdask.inputs.hounsfield import read_hounsfield
from tbdask.inputs.images import Source, open_image
from tbdask.inputs.stored import StoredImage

THICK_SLICE_MM = 5


@dataclass(frozen=True)
class Scan:
    """A CT at its own resolution, the grid of the file that it came from, and a flag for each doubt or repair."""

    ct: Volume[np.int16]
    source: SourceGrid
    slice_mm: float
    flags: tuple[str, ...]
    kernel: str = ""
    vendor: str = ""


def read_scan(path: Source, *, orientation: str | None = None) -> Scan:
    """Read a chest CT, or raise ScanError.

    `orientation`, such as "LPS", counts only if the header states none or contradicts itself.
    """
    image = open_image(path)
    source, geometry_flags = locate(image, orientation)
    hu, value_flags = read_hounsfield(image, source)
    grid = upright_grid(source)
    ct = from_source_grid(hu, source, grid, order=1, fill=AIR_HU)
    flags = *image.flags, *geometry_flags, *value_flags, *grid_flags(image, source, grid)
    return Scan(ct, source, image.slice_mm or _slice_mm(grid), flags, image.kernel, image.vendor)


def _slice_mm(grid: Grid) -> float:
    """Pixels are square, so the odd spacing out is between slices, whichever way the file was reordered."""
    z_mm, y_mm, x_mm = grid.spacing_mm
    if isclose(z_mm, x_mm, rel_tol=1e-4):
        return y_mm
    return x_mm if isclose(z_mm, y_mm, rel_tol=1e-4) else z_mm


def grid_flags(image: StoredImage, source: SourceGrid, grid: Grid) -> list[str]:
    flags = [] if coincide(source, grid) else ["oblique scan straightened"]
    if (coarsest_mm := round(max(*grid.spacing_mm, image.slice_mm or 0), 2)) >= THICK_SLICE_MM:
        flags.append(f"thick slices ({coarsest_mm:g} mm)")
    return flags
