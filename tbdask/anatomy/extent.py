"""Where the lungs of a mask lie, and what that says about the scan."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import SIDE_NAMES, Volume
from tbdask.errors import ScanError

MAX_LUNG_SPAN_MM = 500

_SPECK_SHARE = 0.01  # of both lungs' volume: less is no lung
_CUT_MM2 = 500  # of lung on a face of the volume; an apex that only grazes it shows less
_FACES = (("bottom", "top"), ("back", "front"), ("left", "right"))


def lung_boxes(lungs: Volume[np.uint8]) -> dict[int, Box]:
    """The box of each side that is present."""
    both = Box.whole(lungs.grid.shape).tightened(lungs.voxels)
    if both is None:
        raise ScanError("The lung mask is empty on the scan's grid. Check that it belongs to this scan.")
    if (extent_mm := np.multiply(both.shape, lungs.grid.spacing_mm).max()) > MAX_LUNG_SPAN_MM:
        raise ScanError(
            f"The lungs span {extent_mm:.0f} mm, past the limit of {MAX_LUNG_SPAN_MM} mm. "
            "Check the voxel size, and that the mask holds the lungs alone."
        )
    return {side: box for side in SIDE_NAMES if (box := both.tightened(lungs.voxels[both.slices] == side))}


def extent_flags(lungs: Volume[np.uint8], boxes: dict[int, Box]) -> list[str]:
    sizes = {side: np.count_nonzero(lungs.voxels[box.slices] == side) for side, box in boxes.items()}
    speck = _SPECK_SHARE * sum(sizes.values())
    flags = [f"no aerated {name} lung found" for side, name in SIDE_NAMES.items() if sizes.get(side, 0) < speck]
    for axis, names in enumerate(_FACES):
        voxel_mm2 = 1000 * lungs.grid.voxel_ml / lungs.grid.spacing_mm[axis]
        faces: NDArray[np.uint8] = np.moveaxis(lungs.voxels, axis, 0)[[0, -1]]
        for name, face in zip(names, faces, strict=True):
            if np.count_nonzero(face) * voxel_mm2 > _CUT_MM2:
                flags.append(f"lungs cut off at the {name}")
    return flags
