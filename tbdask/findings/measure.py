"""A scan's findings, from its CT and a mask that holds the lungs with their disease."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.coarse import around, chest_scale, cubic_voxels, labels_on
from tbdask.anatomy.grid import SIDE_NAMES, Volume
from tbdask.errors import ScanError
from tbdask.findings.calcification import find_calcification
from tbdask.findings.cavities import find_cavities
from tbdask.findings.effusion import find_effusion
from tbdask.findings.free_air import find_free_air
from tbdask.findings.lung import VOXEL_ML, VOXEL_MM, Lung, voxels
from tbdask.findings.nodules import find_nodules
from tbdask.findings.opacities import find_consolidation, find_ground_glass
from tbdask.findings.results import Findings, Tissue
from tbdask.findings.summary import Reading, summarise

_MARGIN_MM = 12
_EMPTY = "The lung mask is empty, so there is nothing to measure."


def measure_findings(ct: Volume[np.int16], lungs: NDArray[np.uint8]) -> Findings:
    """`lungs` is 1 = right and 2 = left on the CT's grid, and is taken as it is."""
    if not (both := Box.whole(lungs.shape).tightened(lungs)):
        raise ScanError(_EMPTY)
    cubes = cubic_voxels(ct, around(both, ct.grid, _MARGIN_MM), VOXEL_MM)
    whole = Box.whole(cubes.grid.shape)
    sides = labels_on(cubes.grid, Volume(lungs, ct.grid))
    del lungs  # With thin slices it is as large as all that follows.
    boxes = {side: box for side in SIDE_NAMES if (box := whole.tightened(sides == side))}
    boxes = {side: box.grown(voxels(_MARGIN_MM)).overlap(whole) for side, box in boxes.items()}
    scale = chest_scale(both, ct.grid)
    pair = [
        Lung(side, cubes.voxels[box.slices].copy(), sides[box.slices] == side, box.cut_from(cubes.grid), ct, scale)
        for side, box in boxes.items()
    ]
    if not pair:
        raise ScanError(_EMPTY)
    readings = [_read(lung, [each.normal_hu for each in pair]) for lung in pair]
    tissue = np.zeros(whole.shape, np.uint8)
    for reading in readings:
        tissue[boxes[reading.lung.side].slices] += reading.tissue
    return Findings(summarise(readings), Volume(sides, cubes.grid), tissue)


def _read(lung: Lung, normal_hu: list[float]) -> Reading:
    """Each detector sees the voxels that the earlier ones left free. Calcium may lie in any lesion."""
    tissue = np.zeros(lung.mask.shape, np.uint8)
    tissue[find_effusion(lung)] = Tissue.EFFUSION
    cavities = find_cavities(lung)
    for cavity in cavities:
        tissue[cavity.box][cavity.air] = Tissue.CAVITY
    if (free_air := find_free_air(lung, lung.mask & (tissue == 0), max(normal_hu))).any():
        lung = replace(lung, mask=lung.mask & ~free_air)
    tissue[find_consolidation(lung, lung.mask & (tissue == 0))] = Tissue.CONSOLIDATION
    for cavity in cavities:
        tissue[cavity.box][cavity.wall & lung.mask[cavity.box] & (tissue[cavity.box] == 0)] = Tissue.CONSOLIDATION
    nodules, peaks = find_nodules(lung, lung.mask & (tissue == 0))
    tissue[nodules] = Tissue.NODULES
    hazy = find_ground_glass(lung, lung.mask & (tissue == 0), tissue == Tissue.CONSOLIDATION, min(normal_hu))
    tissue[hazy] = Tissue.GROUND_GLASS
    tissue[find_calcification(lung)] = Tissue.CALCIFICATION
    return Reading(lung, tissue, cavities, peaks, VOXEL_ML * int(free_air.sum()))
