"""A scan's findings, from its CT and a mask that holds the lungs with their disease."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.coarse import around, chest_scale, cubic_voxels
from tbdask.anatomy.grid import SIDE_NAMES, Volume
from tbdask.anatomy.resample import Resampler
from tbdask.errors import ScanError
from tbdask.findings.calcification import find_calcification
from tbdask.findings.cavities import find_cavities
from tbdask.findings.effusion import find_effusion
from tbdask.findings.lung import VOXEL_MM, Lung, voxels
from tbdask.findings.nodules import find_nodules
from tbdask.findings.opacities import find_consolidation, find_ground_glass
from tbdask.findings.results import Findings, Tissue
from tbdask.findings.summary import Reading, summarise

_MARGIN_MM = 12


def measure_findings(ct: Volume[np.int16], lungs: NDArray[np.uint8]) -> Findings:
    """`lungs` is 1 = right and 2 = left on the CT's grid, and is taken as it is."""
    if not (both := Box.whole(lungs.shape).tightened(lungs)):
        raise ScanError("The lung mask is empty, so there is nothing to measure.")
    cubes = cubic_voxels(ct, around(both, ct.grid, _MARGIN_MM), VOXEL_MM)
    whole = Box.whole(cubes.grid.shape)
    sides = Resampler(lungs, ct.grid, cubes.grid).nearest(whole)
    tissue = np.zeros(whole.shape, np.uint8)
    readings = []
    for side in SIDE_NAMES:
        if tight := whole.tightened(sides == side):
            box = tight.grown(voxels(_MARGIN_MM)).overlap(whole)
            hu, mask = np.ascontiguousarray(cubes.voxels[box.slices]), sides[box.slices] == side
            lung = Lung(side, hu, mask, box.cut_from(cubes.grid), ct, chest_scale(both, ct.grid))
            readings.append(_read(lung))
            tissue[box.slices] += readings[-1].tissue
    return Findings(summarise(readings), Volume(sides, cubes.grid), tissue)


def _read(lung: Lung) -> Reading:
    """Each detector sees the voxels that the earlier ones left free. Calcium may lie in any lesion."""
    tissue = np.zeros(lung.mask.shape, np.uint8)
    tissue[find_effusion(lung)] = Tissue.EFFUSION
    cavities = find_cavities(lung)
    for cavity in cavities:
        tissue[cavity.box][cavity.air] = Tissue.CAVITY
    tissue[find_consolidation(lung, lung.mask & (tissue == 0))] = Tissue.CONSOLIDATION
    for cavity in cavities:
        tissue[cavity.box][cavity.wall & (tissue[cavity.box] == 0)] = Tissue.CONSOLIDATION
    nodules, peaks = find_nodules(lung, lung.mask & (tissue == 0))
    tissue[nodules] = Tissue.NODULES
    calcified = find_calcification(lung)
    tissue[find_ground_glass(lung, lung.mask & (tissue == 0), tissue == Tissue.CONSOLIDATION)] = Tissue.GROUND_GLASS
    tissue[calcified] = Tissue.CALCIFICATION
    return Reading(lung, tissue, cavities, peaks)
