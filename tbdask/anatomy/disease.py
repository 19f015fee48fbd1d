"""The disease that a mask of aerated lung leaves out.

The pleura is smooth, so it is drawn as a soap film over the lung, inside the ribs, around the evidence for disease.
"""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy import evidence
from tbdask.anatomy.air import AERATED_HU
from tbdask.anatomy.beads import add_beads
from tbdask.anatomy.box import Box
from tbdask.anatomy.filters import ramp, smooth
from tbdask.anatomy.fluid import find_fluid
from tbdask.anatomy.grid import Volume
from tbdask.anatomy.morphology import dilate, distance_mm, erode, spread, touched
from tbdask.anatomy.resample import Resampler
from tbdask.anatomy.surface import best_region
from tbdask.anatomy.thin_fluid import add_thin_fluid
from tbdask.anatomy.thorax import Hemithorax, hemithoraces
from tbdask.arrays import Mask

_FAT_HU = -65
_SURE_DEPTH_MM = 8
_WALL_SLACK_MM = 1.8
_THINNEST_MM, _THINNEST_AT_HILUM_MM = 4.0, 9.0  # half a lesion's thickness


def with_disease(ct: Volume[np.int16], lungs: NDArray[np.uint8], *, copy: bool = True) -> NDArray[np.uint8]:
    """The mask with the consolidation, masses, cavities and fluid that lie between it and the pleura."""
    both = Box.whole(lungs.shape).tightened(lungs)
    found = [(half, _lesions(half)) for half in hemithoraces(ct, lungs, both)] if both else []
    completed = lungs.copy() if copy else lungs
    for half, lesions in found:
        _add(Volume(completed, ct.grid), half, lesions)
        add_beads(completed, ct, half)
        add_thin_fluid(completed, ct, half)
    return completed


def _lesions(half: Hemithorax) -> Mask:
    open_ = ~half.wall & ~half.lung
    gain = evidence.gain(half)
    region = best_region(gain, open_)
    if (sure := spread(distance_mm(~region, half.spacing_mm) > _SURE_DEPTH_MM, region, 2) & half.tissue).any():
        region = best_region(gain + evidence.likeness_gain(half, region, sure), open_)
    fluid = find_fluid(half)
    region |= open_ & (smooth(fluid | half.wall & dilate(fluid), 1) > 0.4)
    lesions = _thick_parts(half, region)
    # The lung's border tells where the pleura is only on average.
    return lesions | dilate(lesions) & half.wall & (half.beyond_mm < _WALL_SLACK_MM) | _pleural_nodules(half)


def _thick_parts(half: Hemithorax, region: Mask) -> Mask:
    """The film also bridges the grooves of a normal lung. Fluid thins out far along the back."""
    lean = region & ~(half.tissue & (half.tissue_hu < _FAT_HU))
    radius_mm = distance_mm(~lean, half.spacing_mm) - half.voxel_mm / 2
    # Past a layer of fat lies the neck or the chest wall.
    gas = dilate(erode((half.hu < AERATED_HU) & ~half.lung), times=2)
    joined = touched(erode(lean | half.lung) & ((half.hu > _FAT_HU) | gas), dilate(half.lung, times=2))
    least_mm = _THINNEST_MM + (_THINNEST_AT_HILUM_MM - _THINNEST_MM) * ramp(half.from_airways_mm, 45, 25)
    least_mm += (1 - half.gutter) * ramp(half.height_mm, 20, 0) * max(0, half.slice_mm - 3)  # the domes' terraces
    thick = spread(joined & (radius_mm > least_mm), region, half.steps(12))
    return thick | spread(thick, region & (half.from_back_mm < 60), half.steps(20))


def _pleural_nodules(half: Hemithorax) -> Mask:
    """They stand further into the lung than a rib does."""
    cores = half.dents & erode(~half.lung) & (smooth(half.lung, 3) > 0.5) & half.periphery
    return spread(cores, half.dents, 2)


def _add(lungs: Volume[np.uint8], half: Hemithorax, lesions: Mask) -> None:
    near = dilate(lesions, times=2)
    if box := Box.whole(near.shape).tightened(near):
        cover = Resampler(smooth(lesions | half.lung, 0.6) * near, half.grid, lungs.grid)
        for slab in cover.covering(box).split((32, *lungs.grid.shape[1:])):
            part = lungs.voxels[slab.slices]
            part[(cover.linear(slab) > 0.5) & (part == 0)] = half.side
