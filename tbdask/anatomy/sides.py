"""Which lung is which, by position in the body."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed

from tbdask.anatomy.grid import LEFT, RIGHT, Vector, Volume
from tbdask.anatomy.morphology import REDUCED_MM, Labels, bounding_box, depth_mm, dilate, pieces, reduction
from tbdask.arrays import Mask

_UNDECIDED = 0
_TISSUE_HU = -500
_ROW_STEP = 8  # a sample of the rows is enough to find the midline
_CENTRAL_SHARE = 0.1  # of the body's width, to either side of the midline: where either lung may reach
_STRAY_SHARE = 0.04  # of a region: how much may lie beyond that, on the other side, for it to be still one lung
_GIVEN_STRAY_SHARE = 0.2  # more where a mask has its own division: a lung may swell into the other's place
_HU_PER_MM = 10  # weighs the junction's density against the mask's narrowness


@dataclass(frozen=True)
class Midline:
    """The body's middle and the half-width of its central strip, in voxels along x."""

    x: float
    reach: float

    @classmethod
    def of(cls, body: Mask) -> Midline:
        """From the mean and spread of the body's voxels, which arms and a table barely move."""
        weights, x = body.sum(axis=(0, 1)), np.arange(body.shape[2])
        middle = float(np.average(x, weights=weights))
        width = 4 * float(np.sqrt(np.average((x - middle) ** 2, weights=weights)))  # exact for an ellipse
        return cls(middle, _CENTRAL_SHARE * width)

    def sides(self, width: int) -> NDArray[np.uint8]:
        return np.where(np.arange(width) > self.x, RIGHT, LEFT).astype(np.uint8)

    def central(self, width: int) -> Mask:
        return np.asarray(np.abs(np.arange(width) - self.x) <= self.reach)

    def from_column(self, start: int, step: int = 1) -> Midline:
        """The same line in `voxels[..., start::step]`."""
        return replace(self, x=(self.x - start) / step, reach=self.reach / step)


def assign_sides(mask: NDArray[np.uint8], ct: Volume[np.int16]) -> NDArray[np.uint8]:
    """Relabel a lung mask as 1 = right and 2 = left, keeping exactly its voxels.

    A value that marks one lung or one lobe goes to its side whole. A value that marks both lungs is divided.
    """
    sides = np.zeros(mask.shape, np.uint8)
    if not mask.max():
        return sides
    box = bounding_box(mask)
    rows = (box[0], slice(box[1].start % _ROW_STEP, None, _ROW_STEP))
    midline = Midline.of((ct.voxels[rows] > _TISSUE_HU) | (mask[rows] > 0)).from_column(box[2].start)

    given = np.ascontiguousarray(mask[box])
    values = _values(given)
    for value in values:
        region = given == value
        # A binary mask says nothing about sides, however small its second lung is.
        side = _sides_of(_profile(region), midline, _GIVEN_STRAY_SHARE)[0] if len(values) > 1 else _UNDECIDED
        if side == _UNDECIDED:
            sides[box] += divide_lungs(region, ct.voxels[box], ct.grid.spacing_mm, midline)
        else:
            sides[box] += region * side
    return sides


def divide_lungs(lungs: Mask, hu: NDArray[np.int16], spacing_mm: Vector, midline: Midline) -> NDArray[np.uint8]:
    """Give each piece of a mask its side, and cut a piece that holds both lungs along their junction."""
    labels = pieces(lungs)
    sides = np.insert(_sides_of(_profiles(labels), midline), 0, 0)[labels]
    joined = lungs & (sides == _UNDECIDED)
    if joined.any():
        sides += _cut(joined, hu, spacing_mm, midline)
    return sides


def _values(mask: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The values in use, read where they change: far fewer places than there are voxels."""
    flat = mask.ravel()
    return np.setdiff1d(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]), np.uint8(0))


def _profile(region: Mask) -> NDArray[np.integer]:
    """One row: the region's voxel count at each x."""
    return np.asarray(region.sum(axis=0, dtype=np.uint16).sum(axis=0, keepdims=True))


def _profiles(labels: Labels) -> NDArray[np.integer]:
    """A row for each label from 1: its voxel count at each x."""
    count = int(labels.max()) + 1
    return np.stack([np.bincount(plane.ravel(), minlength=count)[1:] for plane in labels.transpose(2, 0, 1)], axis=1)


def _sides_of(profiles: NDArray[np.integer], midline: Midline, stray_share: float = _STRAY_SHARE) -> NDArray[np.uint8]:
    """The side of each row's centroid, or undecided where it reaches well into both."""
    offsets = np.arange(profiles.shape[1]) - midline.x
    far_right, far_left = profiles[:, offsets > midline.reach], profiles[:, offsets < -midline.reach]
    both = np.minimum(far_right.sum(axis=1), far_left.sum(axis=1)) > stray_share * profiles.sum(axis=1)
    return np.select([both, (profiles * offsets).sum(axis=1) > 0], [_UNDECIDED, RIGHT], LEFT).astype(np.uint8)


def _cut(joined: Mask, hu: NDArray[np.int16], spacing_mm: Vector, midline: Midline) -> NDArray[np.uint8]:
    """Find the two lungs' cores on a reduced grid, and let them grow until they meet at the junction."""
    steps, reduced_mm = reduction(spacing_mm)
    sample = tuple(slice(None, None, step) for step in steps)
    depth = depth_mm(joined[sample], reduced_mm)
    cores = _cores(depth, midline.from_column(0, steps[2]))
    if not cores.any():  # the mask narrows nowhere
        return midline.sides(joined.shape[2]) * joined
    # A junction runs from front to back, and may be thin enough to pass between the samples of a row.
    densest_hu = np.maximum.reduceat(hu[sample[:2]], np.arange(0, hu.shape[2], steps[2]), axis=2)
    reduced = _flood(cores, depth > 0, densest_hu - _HU_PER_MM * depth)
    return _enlarged(reduced, joined, hu, spacing_mm)


def _enlarged(reduced: NDArray[np.uint8], joined: Mask, hu: NDArray[np.int16], spacing_mm: Vector) -> NDArray[np.uint8]:
    """Carry the sides to every voxel of the mask. Where they meet, the junction is found again at full resolution."""
    steps, reduced_mm = reduction(spacing_mm)
    nearest = ndimage.distance_transform_edt(reduced == 0, reduced_mm, return_distances=False, return_indices=True)
    territories = reduced[tuple(nearest)]
    contested = dilate(territories == RIGHT) & dilate(territories == LEFT)
    enlarge = np.ix_(*(np.arange(size) // step for size, step in zip(joined.shape, steps, strict=True)))
    guess = territories[enlarge] * joined
    settled = _flood(guess * ~contested[enlarge], joined, hu)
    return np.where(settled > 0, settled, guess)


def _cores(depth: NDArray[np.float32], midline: Midline) -> NDArray[np.uint8]:
    """Peel the mask until no piece lies on both sides. What is then out on its own side is surely that lung's."""
    width = depth.shape[2]
    flanks = np.where(midline.central(width), _UNDECIDED, midline.sides(width))
    for peeled_mm in np.arange(0, depth.max(), REDUCED_MM):
        labels = pieces(depth > peeled_mm)
        sides = _sides_of(_profiles(labels), midline)
        if sides.all():
            cores = np.insert(sides, 0, 0)[labels]
            return np.asarray(cores * (cores == flanks))
    return np.zeros(depth.shape, np.uint8)


def _flood(seeds: NDArray[np.uint8], within: Mask, height: NDArray[np.number]) -> NDArray[np.uint8]:
    """A watershed that visits only the unlabelled voxels and their neighbours."""
    flooded = seeds.copy()
    if (unlabelled := within & (seeds == 0)).any():
        box = bounding_box(unlabelled, margin=1)
        flooded[box] |= watershed(height[box], seeds[box], mask=within[box] & dilate(unlabelled[box]))
    return flooded
