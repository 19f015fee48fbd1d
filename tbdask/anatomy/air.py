"""The air in a scan, sorted into the room's, the gut's and the lungs'. Works on a grid of about 2.5 mm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import AIR_HU
from tbdask.anatomy.morphology import AXIAL, Labels, Mask, dilate, erode, largest_piece, pieces

AERATED_HU = -400
_WALL_HU = 150  # how far a thin sheet of tissue stands out from the air on its two sides, at least
_GAS_HU = -900
_MIN_TISSUE_SHARE = 0.05  # of a lung's interior that is denser than gas: even emphysema keeps its vessels
_MAX_EXPOSED_SHARE = 0.1  # of a lung's surface that may open into the room
_MIN_INTERIOR_SHARE = 0.002  # of the largest lung's interior


@dataclass(frozen=True)
class Air:
    body: Mask
    inner: Mask
    """Aerated voxels within the body."""
    walled: Mask
    """`inner` without its thin walls: junctions, bronchial walls, the diaphragm. Organs come apart here."""
    room: Mask


def find_air(hu: NDArray[np.int16]) -> Air:
    aerated = hu < AERATED_HU
    # Opening takes off the table's shell, blankets and leads.
    tissue = dilate(largest_piece(erode(~aerated, AXIAL)), AXIAL)
    # A lung that the field of view cuts is open to the outside, but still lies between two walls.
    body = _between(tissue, axis=1) | _between(tissue, axis=2)
    padding = dilate(erode(hu <= AIR_HU, AXIAL) & ~body, AXIAL * 2)
    inner = aerated & body
    walls = hu - dilate(erode(hu)) > _WALL_HU
    return Air(body, inner, inner & ~walls, aerated & ~body & ~padding)


def lung_pieces(walled: Mask, hu: NDArray[np.int16], room: Mask) -> Mask:
    """The largest piece of air that has vessels in it, and those like it that lie at its level."""
    labels = pieces(walled)
    interior = erode(erode(walled), AXIAL)
    interior_counts = _counts(labels, interior)
    perfused = _counts(labels, interior & (hu > _GAS_HU)) > _MIN_TISSUE_SHARE * interior_counts
    surface = walled & ~erode(walled, AXIAL)
    sheltered = _counts(labels, surface & dilate(room, AXIAL)) <= _MAX_EXPOSED_SHARE * _counts(labels, surface)
    sizes = interior_counts * (perfused & sheltered)
    if not sizes.any():
        return np.zeros_like(walled)
    level = _counts(labels[_middle_slices(labels == sizes.argmax())], None, len(sizes)) > 0
    return np.asarray((level & (sizes > _MIN_INTERIOR_SHARE * sizes.max()))[labels])


def _between(tissue: Mask, axis: int) -> Mask:
    """From the first tissue to the last, on every line along an axis."""
    size = tissue.shape[axis]
    index = np.indices(tissue.shape, np.int16, sparse=True)[axis]
    first, from_end = (line.argmax(axis, keepdims=True).astype(np.int16) for line in (tissue, np.flip(tissue, axis)))
    return np.asarray(tissue.any(axis, keepdims=True) & (index >= first) & (index < size - from_end))


def _counts(labels: Labels, where: Mask | None, size: int = 0) -> NDArray[np.intp]:
    return np.bincount(labels.ravel() if where is None else labels[where], minlength=size or int(labels.max()) + 1)


def _middle_slices(lung: Mask) -> slice:
    """Above the lowest quarter of a lung's volume, which the gut does not reach, and below the neck."""
    below = np.cumsum(lung.sum(axis=AXIAL))
    low, high = np.searchsorted(below, [0.25 * below[-1], 0.9 * below[-1]])
    return slice(low, high + 1)
