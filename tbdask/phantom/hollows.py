"""Lesions that hold air: cavities, and the bullae that are mistaken for them."""

import edt
import numpy as np

from tbdask.anatomy.grid import ball_ml
from tbdask.anatomy.morphology import largest_piece
from tbdask.arrays import Mask
from tbdask.findings.results import Tissue
from tbdask.phantom.canvas import DECOY, Canvas, unit
from tbdask.phantom.drawing import Field, Points, Tube
from tbdask.phantom.lesions import Lesion
from tbdask.phantom.opacities import GAS_HU, RAGGED_REACH, SOLID_HU, fill, ragged
from tbdask.phantom.sites import Site

_WALL_SHARE = 0.175  # of the outer diameter, by default
_LEAST_WALL_MM, _BULLA_WALL_MM = 1.5, 0.7
_BRONCHUS_MM = 25.0  # beyond the wall
_PUS_HU = 15.0


def cavity(site: Site, lesion: Lesion, size_mm: float) -> Canvas:
    wall_mm = lesion.wall_mm or _WALL_SHARE * size_mm
    inner_mm = size_mm - 2 * wall_mm
    centre_mm = site.centre_mm(lesion.placement, size_mm / 2 + 4 if lesion.placement == "deep" else 0.45 * inner_mm)
    reach_mm = inner_mm + 1.5 * wall_mm + _BRONCHUS_MM * lesion.bronchi
    canvas = site.canvas_around(centre_mm, max(reach_mm, RAGGED_REACH * site.reach_mm(centre_mm, lesion.within_ml)))
    inside = _inside(canvas, centre_mm, inner_mm, roughness=0.13, under_pleura_mm=2.0)
    outside_mm = _distance_mm(canvas, inside)
    thickness_mm = np.maximum(wall_mm * np.exp(0.22 * canvas.bumps(max(4, inner_mm / 3))), _LEAST_WALL_MM)
    solid = outside_mm < thickness_mm
    if lesion.within_ml:
        solid |= ragged(canvas, centre_mm, lesion.within_ml) < 0
    elif (lining := solid & ~inside & (outside_mm < _LEAST_WALL_MM)).any():
        canvas.wall_mm = float(np.median(thickness_mm[lining]))
    fill(canvas, solid, lesion)
    if lesion.bronchi:
        _drain(canvas, centre_mm, site.hilum_mm, size_mm / 2 + _BRONCHUS_MM, solid)
    canvas.paint(inside, _PUS_HU, Tissue.CONSOLIDATION)
    canvas.air = _above_fluid(canvas, inside, lesion.fluid_share)
    canvas.paint(canvas.air, GAS_HU, Tissue.CAVITY)
    return canvas


def bulla(site: Site, lesion: Lesion, size_mm: float) -> Canvas:
    wall_mm = _BULLA_WALL_MM if lesion.wall_mm is None else lesion.wall_mm
    centre_mm = site.centre_mm(lesion.placement, size_mm / 2 + 4 if lesion.placement == "deep" else 0.3 * size_mm)
    canvas = site.canvas_around(centre_mm, size_mm)
    canvas.air = _inside(canvas, centre_mm, size_mm, roughness=0.05, under_pleura_mm=0.0)
    # The wall is thinner than a voxel, so it fills a share of a shell that is one voxel thick.
    shell_mm = max(canvas.grid.spacing_mm)
    shell = (_distance_mm(canvas, canvas.air) < shell_mm) & canvas.room
    canvas.paint(shell, SOLID_HU, DECOY, min(1.0, wall_mm / shell_mm))
    canvas.paint(canvas.air, GAS_HU, DECOY)
    canvas.wall_mm = wall_mm
    return canvas


def _inside(canvas: Canvas, centre_mm: Points, size_mm: float, *, roughness: float, under_pleura_mm: float) -> Mask:
    """One elongated, lobulated space that flattens against the pleura."""
    if size_mm <= 0:
        raise ValueError("A cavity's wall must be thinner than half its size")
    radius_mm = canvas.radius_mm(centre_mm, canvas.rng.uniform(1, 1.8))
    radius_mm *= np.exp(roughness * (canvas.bumps(size_mm / 3) + 0.3 * canvas.bumps(max(2, size_mm / 9))))
    allowed = canvas.depth_mm > under_pleura_mm
    return largest_piece(allowed & (radius_mm < canvas.level_for(radius_mm, ball_ml(size_mm), allowed)))


def _distance_mm(canvas: Canvas, mask: Mask) -> Field:
    """From the mask's surface, which lies short of its outermost voxels' neighbours."""
    return np.asarray(edt.edt(~mask, anisotropy=canvas.grid.spacing_mm) - 0.3 * min(canvas.grid.spacing_mm))


def _above_fluid(canvas: Canvas, inside: Mask, fluid_share: float) -> Mask:
    """The patient lies supine, so the level is a coronal plane."""
    behind = inside.sum(axis=(0, 2)).cumsum()
    return np.asarray(inside & (behind > fluid_share * behind[-1])[:, None])


def _drain(canvas: Canvas, centre_mm: Points, hilum_mm: Points, length_mm: float, solid: Mask) -> None:
    """A thick-walled bronchus that bends on its way towards the hilum."""
    run_mm = length_mm * unit(hilum_mm - centre_mm)
    bend_mm = centre_mm + 0.6 * run_mm + canvas.rng.normal(0, 2, 3)
    radius_mm = canvas.rng.uniform(1.2, 2.2)
    tubes = [Tube(centre_mm, bend_mm, radius_mm), Tube(bend_mm, centre_mm + run_mm, radius_mm)]
    # Its far end stays open, so the wall stops short of it.
    sleeve = [tubes[0], Tube(bend_mm, centre_mm + run_mm - 3 * unit(run_mm), radius_mm)]
    canvas.paint(canvas.tubes(sleeve, wider_mm=1.3) & ~solid, SOLID_HU, DECOY)
    lumen = canvas.tubes(tubes)
    canvas.paint(lumen & solid, GAS_HU, Tissue.CONSOLIDATION)
    canvas.paint(lumen & ~solid, GAS_HU, DECOY)
