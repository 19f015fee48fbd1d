"""Lesions that fill lung: consolidation, ground glass, nodules and calcification."""

from collections.abc import Iterator

import numpy as np

from tbdask.anatomy.grid import ball_ml
from tbdask.arrays import Mask
from tbdask.findings.results import Tissue
from tbdask.phantom.canvas import Canvas, unit
from tbdask.phantom.drawing import Field, Points, Tube
from tbdask.phantom.lesions import Lesion, ball_mm
from tbdask.phantom.sites import Site

GAS_HU, SOLID_HU = -1000.0, 35.0
RAGGED_REACH = 1.6  # how far a ragged shape strays, over the radius of a ball of its volume
_LUNG_HU, _GLASS_HU, _CALCIUM_HU = -850.0, -570.0, 900.0


def consolidation(site: Site, lesion: Lesion, size_mm: float) -> Canvas:
    canvas, centre_mm, outside_mm = _patch(site, lesion, size_mm)
    if lesion.halo_mm:
        halo_mm = lesion.halo_mm * np.exp(0.35 * canvas.bumps(10))
        _haze(canvas, 1.5 - outside_mm / halo_mm, site.rng.uniform(-650, -480))
    solid = fill(canvas, outside_mm < 0, lesion)
    if lesion.bronchi:
        start_mm = centre_mm + 0.5 * size_mm * unit(site.hilum_mm - centre_mm)
        tree = list(_bronchi(start_mm, 0.45 * (centre_mm - start_mm), min(2.0, 0.8 + size_mm / 60), site.rng))
        canvas.paint(canvas.tubes(tree) & solid, GAS_HU, Tissue.CONSOLIDATION)
    return canvas


def ground_glass(site: Site, lesion: Lesion, size_mm: float) -> Canvas:
    canvas, _, outside_mm = _patch(site, lesion, size_mm)
    _haze(canvas, 0.5 - outside_mm / site.rng.uniform(3, 8), _GLASS_HU if lesion.hu is None else lesion.hu)
    return canvas


def nodules(site: Site, lesion: Lesion, size_mm: float) -> Canvas:
    """More are small than large, and some run together."""
    centre_mm = site.centre_mm(lesion.placement, size_mm / (2 if lesion.placement == "deep" else 5))
    least_mm, most_mm = lesion.nodule_mm
    canvas = site.canvas_around(centre_mm, 0.6 * size_mm + most_mm)
    balls = []
    for offset_mm in size_mm * site.rng.normal(0, 0.25, (lesion.nodule_count, 3)).clip(-0.6, 0.6):
        radius_mm = (least_mm + (most_mm - least_mm) * site.rng.random() ** 2) / 2
        askew_mm = site.rng.normal(0, radius_mm / 4, 3)
        balls.append(Tube(centre_mm + offset_mm - askew_mm, centre_mm + offset_mm + askew_mm, 0.9 * radius_mm))
    canvas.paint(canvas.tubes(balls), SOLID_HU if lesion.hu is None else lesion.hu, Tissue.NODULES)
    return canvas


def calcification(site: Site, lesion: Lesion, size_mm: float) -> Canvas:
    """`size_mm` is the calcium's. A soft rim is a nodule."""
    rim_mm = lesion.wall_mm or 0.0
    centre_mm = site.centre_mm(lesion.placement, size_mm / 2 + rim_mm + (4 if lesion.placement == "deep" else 0))
    canvas = site.canvas_around(centre_mm, size_mm + rim_mm)
    radius_mm = canvas.radius_mm(centre_mm, site.rng.uniform(1, 1.4)) * np.exp(0.1 * canvas.bumps(size_mm / 3))
    edge_mm = canvas.level_for(radius_mm, ball_ml(size_mm))
    canvas.paint(radius_mm < edge_mm + rim_mm, SOLID_HU, Tissue.NODULES)
    calcium_hu = (_CALCIUM_HU if lesion.hu is None else lesion.hu) * (1 + 0.08 * canvas.bumps(2))
    canvas.paint((radius_mm < edge_mm) & canvas.room, calcium_hu, Tissue.CALCIFICATION)
    return canvas


def ragged(canvas: Canvas, centre_mm: Points, volume_ml: float) -> Field:
    """About the distance outside a shape of this volume, with lobes, lobules and a fringe of acini."""
    size_mm = ball_mm(volume_ml)
    field_mm = canvas.radius_mm(centre_mm, canvas.rng.uniform(1, 1.6))
    field_mm *= np.exp(0.13 * canvas.bumps(size_mm / 3))
    field_mm += min(2.2, size_mm / 20) * canvas.bumps(7) + min(1.2, size_mm / 30) * canvas.bumps(2.5)
    return field_mm - canvas.level_for(field_mm, volume_ml)


def fill(canvas: Canvas, solid: Mask, lesion: Lesion) -> Mask:
    canvas.paint(solid, (SOLID_HU if lesion.hu is None else lesion.hu) + 6 * canvas.bumps(8), Tissue.CONSOLIDATION)
    return solid


def _patch(site: Site, lesion: Lesion, size_mm: float) -> tuple[Canvas, Points, Field]:
    """Centred just under a pleura, a patch has a broad base on it."""
    depth_mm = size_mm / 2 + 4 if lesion.placement == "deep" else size_mm * site.rng.uniform(0.05, 0.25)
    centre_mm = site.centre_mm(lesion.placement, depth_mm)
    reach_mm = RAGGED_REACH * site.reach_mm(centre_mm, ball_ml(size_mm)) + 1.5 * lesion.halo_mm
    canvas = site.canvas_around(centre_mm, reach_mm)
    return canvas, centre_mm, ragged(canvas, centre_mm, ball_ml(size_mm))


def _haze(canvas: Canvas, ramp: Field, glass_hu: float) -> None:
    """Fill a share of the air, so that vessels stay visible. It counts as disease from half its full strength."""
    opacity = (glass_hu - _LUNG_HU) / (SOLID_HU - _LUNG_HU) * ramp.clip(0, 1) * (1 + 0.15 * canvas.bumps(5))
    canvas.paint(ramp > 0, SOLID_HU, 0, opacity.clip(0, 1))
    canvas.tissue[ramp > 0.5] = Tissue.GROUND_GLASS


def _bronchi(start_mm: Points, run_mm: Points, radius_mm: float, rng: np.random.Generator) -> Iterator[Tube]:
    if radius_mm > 0.7:
        for _ in range(2):
            branch_mm = np.linalg.norm(run_mm) * unit(unit(run_mm) + rng.normal(0, 0.4, 3))
            yield Tube(start_mm, start_mm + branch_mm, radius_mm)
            yield from _bronchi(start_mm + branch_mm, 0.9 * branch_mm, 0.8 * radius_mm, rng)
