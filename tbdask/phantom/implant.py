"""Lesions of known kind, place and size, painted into any CT that has a lung mask."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.grid import SIDE_NAMES, Grid, Volume
from tbdask.anatomy.morphology import bounding_box, erode
from tbdask.findings.results import Tissue
from tbdask.phantom import hollows, opacities
from tbdask.phantom.blending import blended
from tbdask.phantom.canvas import DECOY, Canvas
from tbdask.phantom.effusion import effusion
from tbdask.phantom.lesions import Implanted, Lesion, LesionKind, LesionTruth, ball_mm
from tbdask.phantom.scanner import Look, estimate_look
from tbdask.phantom.sites import Site

# Each kind's painter, and its default size as a share of the cube root of the lung's volume.
_KINDS: dict[LesionKind, tuple[Callable[[Site, Lesion, float], Canvas], float]] = {
    "consolidation": (opacities.consolidation, 0.36),
    "ground_glass": (opacities.ground_glass, 0.36),
    "cavity": (hollows.cavity, 0.3),
    "nodules": (opacities.nodules, 0.45),
    "calcification": (opacities.calcification, 0.09),
    "effusion": (effusion, 0.2),
    "bulla": (hollows.bulla, 0.2),
}


def implant_lesions(
    ct: Volume[np.int16],
    lungs: NDArray[np.uint8],
    lesions: Sequence[Lesion],
    rng: np.random.Generator,
    *,
    look: Look | None = None,
) -> Implanted:
    """A copy of the CT with the lesions in its lungs. Without `look`, its blur and noise are estimated.

    Each lesion takes only lung that those before it left free, so list an effusion first.
    """
    look = look or estimate_look(ct, lungs)
    voxels, labels, tissue = ct.voxels.copy(), np.zeros(ct.grid.shape, np.uint8), np.zeros(ct.grid.shape, np.uint8)
    truths = []
    for label, lesion in enumerate(lesions, start=1):
        canvas = _drawn(Site(Volume(lungs, ct.grid), labels, lesion.side, rng), lesion)
        box = canvas.box.slices
        solid = (tissue[box] == Tissue.CONSOLIDATION) | (tissue[box] == Tissue.EFFUSION)
        spared = (lungs[box] > 0) & (lungs[box] != lesion.side) | (labels[box] > 0) & ~solid
        voxels[box] = blended(voxels[box], canvas, look, spared)
        painted = canvas.sampled(canvas.tissue * canvas.room)
        labels[box][painted > 0] = label
        np.copyto(tissue[box], painted, where=(painted > 0) & (painted != DECOY))
        truths.append(_truth(label, lesion, canvas, ct.grid))
    return Implanted(replace(ct, voxels=voxels), labels, tissue, tuple(truths))


def _drawn(site: Site, lesion: Lesion) -> Canvas:
    if not len(site.points_mm):
        raise ValueError(f"The {SIDE_NAMES[lesion.side]} lung has no room for {lesion}")
    painter, share = _KINDS[lesion.kind]
    size_mm = lesion.size_mm or share * 10 * float(np.cbrt(site.lung.sum() * site.point_ml))
    return painter(site, lesion, ball_mm(lesion.volume_ml) if lesion.volume_ml else size_mm)


def _truth(label: int, lesion: Lesion, canvas: Canvas, grid: Grid) -> LesionTruth:
    whole = (canvas.tissue > 0) & canvas.room
    if not whole.any():
        raise ValueError(f"{lesion} is too small for voxels of {grid.spacing_mm} mm")
    core = canvas.air if canvas.air.any() else whole
    centroid = [ndimage.center_of_mass(core.sum(axis=others))[0] for others in ((1, 2), (0, 2), (0, 1))]
    z, y, x = (np.multiply(centroid, canvas.grid.spacing_mm) + canvas.grid.origin_mm + grid.origin_mm).tolist()
    volume_ml, air_ml = (int(np.count_nonzero(mask)) * canvas.grid.voxel_ml for mask in (whole, canvas.air))
    return LesionTruth(label, lesion, (z, y, x), volume_ml, air_ml, _longest_air_mm(canvas), canvas.wall_mm)


def _longest_air_mm(canvas: Canvas) -> float:
    """The widest of its shadows on many directions, which is within about 1% of the longest chord."""
    if not canvas.air.any():
        return 0.0
    air = canvas.air[bounding_box(canvas.air, margin=1)]
    directions = np.random.default_rng(0).normal(size=(3, 300))
    shadows_mm = np.argwhere(air & ~erode(air)) * canvas.grid.spacing_mm @ directions
    return float((np.ptp(shadows_mm, axis=0) / np.linalg.norm(directions, axis=0)).max())
