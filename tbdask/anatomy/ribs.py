"""The inside of the rib cage, which is where the pleura lies whether or not the lung beside it holds air."""

from functools import reduce

import numpy as np
from scipy.spatial import ConvexHull

from tbdask.anatomy.filters import smooth
from tbdask.anatomy.morphology import AXIAL, between, counts, dilate, distance_mm, erode, pieces, places_of, touched
from tbdask.arrays import Floats, Mask

_BONE_HU, _BONE_RELIEF_HU = 95, 55
_ORGAN_MM = 17  # no rib is as thick
_SPINE_MM = (32, 65)  # to either side of the midline, and forward from the back of the lungs
_MIN_BONE_MM3 = 8000  # with its surroundings: more than a calcified nodule's
_BALL_MM = 24.0  # too wide to pass between two ribs, and narrow enough for the apex
_THINNEST_WALL_MM = 7
_FLARE_MM = 1.5
_FAR_MM = 60  # from the ribs or the ball: what is farther is not smoothed into anything near the pleura


def beyond_wall_mm(hu: Floats, body: Mask, lungs: Mask, across_mm: Floats, voxel_mm: float) -> Floats:
    """The signed distance from the parietal pleura, positive in the chest wall.

    A ball is rolled over the inside of the ribs. The aerated lung shows how far inside them the pleura runs.
    """
    spacing_mm = (voxel_mm, voxel_mm, voxel_mm)
    skin = ~body
    for _ in range(round(_THINNEST_WALL_MM / voxel_mm)):
        skin = dilate(skin, AXIAL) & ~lungs
    bones = _bones(hu, lungs, across_mm, voxel_mm)
    clearance_mm = distance_mm(bones | skin, spacing_mm, _FAR_MM)
    centres = touched(clearance_mm >= _BALL_MM, lungs)
    beyond_mm = np.where(centres, -clearance_mm, distance_mm(centres, spacing_mm, _FAR_MM) - _BALL_MM)
    beyond_mm = smooth(beyond_mm, 5 / voxel_mm)
    faces = lungs[:, :, 1:] != lungs[:, :, :-1]
    gaps_mm = (beyond_mm[:, :, 1:][faces] + beyond_mm[:, :, :-1][faces]) / 2
    gaps_mm = gaps_mm[(gaps_mm > -8) & (gaps_mm < 3)]
    beyond_mm -= np.median(gaps_mm) if len(gaps_mm) else -2
    _narrow_upwards(beyond_mm, lungs)
    return np.asarray(np.maximum(beyond_mm, voxel_mm * _beyond_front(beyond_mm < 0, bones, lungs)))


def _narrow_upwards(beyond_mm: Floats, lungs: Mask) -> None:
    """The ball can escape through the thoracic inlet, and roll over the shoulders. The cage never widens up there."""
    areas = lungs.sum(axis=AXIAL)
    upper = beyond_mm[np.searchsorted(areas.cumsum(), 0.75 * areas.sum()) :]
    np.maximum(upper, np.maximum.accumulate(upper) - _FLARE_MM, out=upper)


def _beyond_front(cage: Mask, bones: Mask, lungs: Mask) -> Floats:
    """Cartilage may not show, and there the ball bulges out. So the front is a sheet drawn over what is certain."""
    places, surface = places_of(cage & ~erode(cage)), places_of(lungs & ~erode(lungs) | lungs.all())
    outward = places - surface.mean(axis=0)
    probes = np.round(places + 3 * outward / np.linalg.norm(outward, axis=1, keepdims=True).clip(1)).astype(int)
    backed = dilate(bones)[tuple(probes.clip(0, np.subtract(cage.shape, 1)).T)]
    solid = surface[0] + np.concatenate([np.eye(3), -np.eye(3)])  # so that even a speck has a hull
    certain = np.concatenate([places[backed], surface, solid])
    planes = ConvexHull(certain, qhull_options="QJ").equations
    planes = planes[planes[:, 1] > 0.35].astype(np.float32)
    z, y, x = np.ix_(*(np.arange(size, dtype=np.float32) for size in cage.shape))
    front = reduce(np.minimum, ((a * z + c * x + d) / -b for a, b, c, d in planes))
    return np.asarray(y - front - 0.75, np.float32)


def _bones(hu: Floats, lungs: Mask, across_mm: Floats, voxel_mm: float) -> Mask:
    """The spine, and what is dense, thin and long outside the lungs' outline: not contrast or a calcified lesion."""
    steps = round(_ORGAN_MM / voxel_mm) // 2
    organs_hu = dilate(erode(hu.clip(0), times=steps), times=steps)
    thin = (hu - organs_hu > _BONE_RELIEF_HU) & ~dilate(organs_hu > _BONE_HU, times=steps)
    # The cage widens downwards, so what lies under the lungs is inside it too.
    inner = between(between(lungs, axis=2), axis=1)
    inner |= np.logical_or.accumulate(erode(inner, AXIAL, times=steps + 1)[::-1])[::-1]
    rows = np.asarray(inner.any(axis=2))
    from_back_mm = voxel_mm * np.where(rows.any(axis=1, keepdims=True), rows.cumsum(axis=1), 0)
    spine = (np.abs(across_mm) < _SPINE_MM[0]) & (from_back_mm < _SPINE_MM[1])[:, :, None] & ~lungs
    dense = (hu > _BONE_HU) & (spine | thin & ~inner)
    linked = dilate(dense, times=2)
    labels = pieces(linked)
    return np.asarray(dense & (counts(labels, linked) * voxel_mm**3 > _MIN_BONE_MM3)[labels])
