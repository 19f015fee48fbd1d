"""Which lung is which, by position in the body."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed

from tbdask.anatomy.grid import LEFT, RIGHT, Vector, Volume
from tbdask.anatomy.morphology import Labels, Mask, bounding_box, depth_mm, dilate, pieces

_UNDECIDED = 0
_TISSUE_HU = -500
_CENTRAL_SHARE = 0.1  # of the body's width, to either side of the midline: where either lung may reach
_STRAY_SHARE = 0.04  # of a region: how much may lie beyond that, on the other side, for it to be still one lung
_SPLIT_SPACING_MM = 2.5
_HU_PER_MM = 25  # weighs the junction's density against the mask's narrowness


@dataclass(frozen=True)
class Midline:
    """The body's middle and the half-width of its central strip, in voxels along x."""

    x: float
    reach: float

    @classmethod
    def of(cls, body: Mask) -> "Midline":
        """From the mean and spread of the body's voxels, which arms and a table barely move."""
        weights, x = body.sum(axis=(0, 1)), np.arange(body.shape[2])
        middle = float(np.average(x, weights=weights))
        width = 4 * float(np.sqrt(np.average((x - middle) ** 2, weights=weights)))  # exact for an ellipse
        return cls(middle, _CENTRAL_SHARE * width)

    def from_column(self, start: int, step: int = 1) -> "Midline":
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
    sample = (box[0], slice(None, None, 8))
    body = ct.voxels[sample] > _TISSUE_HU
    midline = Midline.of(body | (mask[sample] > 0) if body.any() else mask[box[0]] > 0).from_column(box[2].start)

    given = np.ascontiguousarray(mask[box])
    values = _values(given)
    for value in values:
        region = given == value
        # A binary mask says nothing about sides, however small its second lung is.
        side = _sides_of(_profile(region), midline)[0] if len(values) > 1 else _UNDECIDED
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


def _sides_of(profiles: NDArray[np.integer], midline: Midline) -> NDArray[np.uint8]:
    """The side of each row's centroid, or undecided where it reaches well into both."""
    offsets = np.arange(profiles.shape[1]) - midline.x
    far_right, far_left = profiles[:, offsets > midline.reach], profiles[:, offsets < -midline.reach]
    both = np.minimum(far_right.sum(axis=1), far_left.sum(axis=1)) > _STRAY_SHARE * profiles.sum(axis=1)
    return np.select([both, (profiles * offsets).sum(axis=1) > 0], [_UNDECIDED, RIGHT], LEFT).astype(np.uint8)


def _cut(joined: Mask, hu: NDArray[np.int16], spacing_mm: Vector, midline: Midline) -> NDArray[np.uint8]:
    """Find the two lungs' cores on a reduced grid, and let them grow until they meet at the junction."""
    z, y, x = steps = [max(1, round(_SPLIT_SPACING_MM / mm)) for mm in spacing_mm]
    reduced_mm = (z * spacing_mm[0], y * spacing_mm[1], x * spacing_mm[2])
    sample = tuple(slice(None, None, step) for step in steps)
    depth = depth_mm(np.pad(joined[sample], 1), reduced_mm)[1:-1, 1:-1, 1:-1]
    cores = _cores(depth, midline.from_column(0, x))
    if not cores.any():
        return np.where(np.arange(joined.shape[2]) > midline.x, RIGHT, LEFT).astype(np.uint8) * joined
    reduced = _flood(cores, depth > 0, hu[sample] - _HU_PER_MM * depth)

    nearest = ndimage.distance_transform_edt(reduced == 0, reduced_mm, return_distances=False, return_indices=True)
    territories = reduced[tuple(nearest)]
    contested = dilate(territories == RIGHT) & dilate(territories == LEFT)
    enlarge = np.ix_(*(np.arange(size) // step for size, step in zip(joined.shape, steps, strict=True)))
    guess = territories[enlarge] * joined
    settled = _flood(guess * ~contested[enlarge], joined, hu)
    return np.where(settled > 0, settled, guess)


def _cores(depth: NDArray[np.float32], midline: Midline) -> NDArray[np.uint8]:
    """Peel the mask until no piece lies on both sides. Pieces in the central strip could be either lung's."""
    for peeled_mm in np.arange(0, depth.max(), _SPLIT_SPACING_MM):
        labels = pieces(depth > peeled_mm)
        profiles = _profiles(labels)
        sides = _sides_of(profiles, midline)
        if sides.all():
            central = np.abs(np.arange(depth.shape[2]) - midline.x) <= midline.reach
            sides[profiles[:, central].sum(axis=1) > profiles[:, ~central].sum(axis=1)] = _UNDECIDED
            return np.insert(sides, 0, 0)[labels]
    return np.zeros(depth.shape, np.uint8)


def _flood(seeds: NDArray[np.uint8], within: Mask, height: NDArray[np.number]) -> NDArray[np.uint8]:
    """A watershed that visits only the unlabelled voxels and their neighbours."""
    flooded = seeds.copy()
    if (unlabelled := within & (seeds == 0)).any():
        box = bounding_box(unlabelled, margin=1)
        flooded[box] |= watershed(height[box], seeds[box], mask=within[box] & dilate(unlabelled[box]))
    return flooded
