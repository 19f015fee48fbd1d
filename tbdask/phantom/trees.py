"""Airways and vessels that branch to fill a lung."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.arrays import Mask
from tbdask.phantom.body import AIR_HU, CARINA_Z_MM, FIELD_OF_VIEW_MM, SOFT_HU, TRACHEA_Y_MM, Frame
from tbdask.phantom.drawing import Field, Points, Tube, blend, draw_tubes

_HILA_MM = {RIGHT: (22.0, TRACHEA_Y_MM, 40.0), LEFT: (26.0, TRACHEA_Y_MM, -44.0)}
_NARROWING = 2 ** (-1 / 3)  # Murray's law for two equal branches
_LARGE_WALL_MM, _SMALL_WALL_MM = 2.5, 1.0
_TARGET_COUNT = 1024


def add_trees(hu: Field, lungs: NDArray[np.uint8], frame: Frame, rng: np.random.Generator) -> Mask:
    """Paint vessels and airways. Take the trachea and main bronchi out of `lungs`, and return their lumen."""
    # Calibres shrink less than lengths, so that a small chest's tubes still span a few voxels.
    calibre = float(frame.stretch.mean()) ** 0.7
    vessels: list[Tube] = []
    bronchi: list[Tube] = []
    for side, hilum in _HILA_MM.items():
        targets_mm = rng.choice(np.argwhere(lungs == side), _TARGET_COUNT) * frame.grid.spacing_mm
        arteries, veins, airways = np.array_split(targets_mm, 3)
        vessels += _branches(frame.place(hilum) + frame.stretch * (8, 12, 0), arteries, 4.5 * calibre, 7)
        vessels += _branches(frame.place(hilum) + frame.stretch * (-22, 6, 0), veins, 4.0 * calibre, 6)
        bronchi += _branches(frame.place(hilum), airways, 3.5 * calibre, 4)

    large = _large_airways(frame, calibre)
    large_walls = draw_tubes(_widened(large, _LARGE_WALL_MM), frame.grid)
    large_lumen = draw_tubes(large, frame.grid)
    inside = lungs > 0
    blend(hu, inside * draw_tubes(vessels + _widened(bronchi, _SMALL_WALL_MM), frame.grid), SOFT_HU)
    blend(hu, large_walls, SOFT_HU)
    blend(hu, np.maximum(large_lumen, draw_tubes(bronchi, frame.grid) * (inside | (large_walls > 0))), AIR_HU)
    lungs[large_walls > 0.5] = 0
    return large_lumen > 0.5


def _large_airways(frame: Frame, calibre: float) -> list[Tube]:
    carina_mm = frame.place((CARINA_Z_MM, TRACHEA_Y_MM, 0))
    trachea = Tube(frame.place((FIELD_OF_VIEW_MM[0], TRACHEA_Y_MM + 15, 0)), carina_mm, 9 * calibre)
    return [trachea, *(Tube(carina_mm, frame.place(hilum), 6.5 * calibre) for hilum in _HILA_MM.values())]


def _widened(tubes: list[Tube], wall_mm: float) -> list[Tube]:
    return [replace(tube, radius_mm=tube.radius_mm + wall_mm) for tube in tubes]


def _branches(start_mm: Points, targets_mm: Points, radius_mm: float, generations: int) -> Iterator[Tube]:
    """Halve the targets across their longest extent, and grow a branch part of the way to each half."""
    if generations == 0 or len(targets_mm) < 2:
        return
    order = targets_mm[:, targets_mm.std(axis=0).argmax()].argsort(kind="stable")
    for half_mm in np.array_split(targets_mm[order], 2):
        end_mm = start_mm + 0.5 * (half_mm.mean(axis=0) - start_mm)
        yield Tube(start_mm, end_mm, radius_mm)
        yield from _branches(end_mm, half_mm, radius_mm * _NARROWING, generations - 1)
