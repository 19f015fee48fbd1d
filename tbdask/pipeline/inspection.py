"""What a scan's headers show, before any voxel is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from tbdask.anatomy.grid import Grid
from tbdask.anatomy.placement import upright_grid
from tbdask.errors import ScanError
from tbdask.inputs.geometry import locate
from tbdask.inputs.hounsfield import refuse_pictures
from tbdask.inputs.images import open_image
from tbdask.inputs.masks import check_mask_header
from tbdask.inputs.members import ScanFiles
from tbdask.inputs.scans import grid_flags
from tbdask.locations import concurrently

_BASE_BYTES, _BYTES_PER_VOXEL = 600 << 20, 4  # docs/performance.md has the peaks that these come from


@dataclass(frozen=True)
class Inspection:
    grid: Grid | None = None
    flags: tuple[str, ...] = ()
    fault: str = ""

    @property
    def voxels(self) -> int:
        return prod(self.grid.shape) if self.grid else 0

    @property
    def footprint_bytes(self) -> int:
        """The most memory that its worker will need."""
        return _BASE_BYTES + _BYTES_PER_VOXEL * self.voxels


def inspect_scans(scans: Sequence[ScanFiles], orientation: str | None) -> list[Inspection]:
    def inspect(files: ScanFiles) -> Inspection:
        try:
            image = open_image(files.path)
            source, flags = locate(image, orientation)
            refuse_pictures(image)
            if files.mask:
                check_mask_header(open_image(files.mask), source)
        except ScanError as fault:
            return Inspection(fault=files.redacted(str(fault)))
        grid = upright_grid(source)
        return Inspection(grid, (*files.flags, *image.flags, *flags, *grid_flags(image, source, grid)))

    return concurrently(inspect, scans)
