"""The air in a scan, sorted into the room's, the gut's and the lungs'. Works on a grid of about 2.5 mm."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.morphology import AXIAL, Slices, between, counts, dilate, erode, largest_piece, pieces, sections
from tbdask.arrays import Mask

AERATED_HU = -400
ROOM_HU = -950  # most of the room's air is darker, and most of a lung is not
_GAS_HU = -900  # gas in the gut is darker, for all its scatter and noise
_WALL_HU = 150  # how far a thin sheet of tissue stands out from the air on its two sides, at least
_WALL_TO_NOISE = 3
_MIN_CUT_LUNG_SHARE = 0.05  # of the body's section: more than any hollow in the skin holds
_MIN_PERFUSED_SHARE = 0.02  # of a lung's interior that is denser than gas: even emphysema keeps its vessels
_MAX_EXPOSED_SHARE = 0.1  # of a lung's surface that may open into the room
_MIN_INTERIOR_SHARE = 0.001  # of the largest lung's interior


@dataclass(frozen=True)
class Air:
    hu: NDArray[np.int16]
    body: Mask
    room: Mask
    inner: Mask
    """Aerated voxels within the body."""
    walled: Mask
    """`inner` without its thin walls: junctions, bronchial walls, the diaphragm. Organs come apart here."""

    def __getitem__(self, box: Slices) -> Air:
        return Air(*(getattr(self, field.name)[box] for field in fields(self)))


def find_air(hu: NDArray[np.int16]) -> Air:
    aerated = hu < AERATED_HU
    # Opening takes off the table's shell, blankets and leads.
    tissue = dilate(largest_piece(erode(~aerated, AXIAL)), AXIAL)
    # A lung that the field of view trims is open to the outside, but still lies between two walls.
    body = between(tissue, axis=1) | between(tissue, axis=2)
    scanned = aerated & ~_padding(hu, body)
    body |= _cut_lungs(scanned, hu, body)
    inner = aerated & body
    return Air(hu, body, scanned & ~body, inner, inner & ~_thin_walls(hu, inner))


def lung_pieces(air: Air, candidates: Mask) -> Mask:
    """The largest piece of the candidates that has vessels in it, and those like it that lie at its level."""
    labels = pieces(candidates)
    with_vessels = np.where(candidates, labels, dilate(labels))
    interior = erode(erode(air.inner), AXIAL) & (with_vessels > 0)
    sizes = counts(with_vessels, interior)
    perfused = counts(with_vessels, interior & (air.hu > _GAS_HU)) > _MIN_PERFUSED_SHARE * sizes
    surface = candidates & ~erode(candidates, AXIAL)
    sheltered = counts(labels, surface & dilate(air.room, AXIAL)) <= _MAX_EXPOSED_SHARE * counts(labels, surface)
    sizes *= perfused & sheltered
    level = counts(labels, candidates & _chest_level(labels == sizes.argmax())) > 0
    return np.asarray((level & (sizes > _MIN_INTERIOR_SHARE * sizes.max()))[labels])


def _padding(hu: NDArray[np.int16], body: Mask) -> Mask:
    """What has no noise was not scanned. Its rim is mixed with whatever lies beside it."""
    flat = ~body & np.equal(dilate(hu, AXIAL), erode(hu, AXIAL))
    return dilate(flat, AXIAL, times=2)


def _cut_lungs(scanned: Mask, hu: NDArray[np.int16], body: Mask) -> Mask:
    """Where the chest wall is out of view: stacks of sections that are not plain air, and reach deep into the body."""
    labels = sections(scanned)
    deep = counts(labels, scanned & body) > _MIN_CUT_LUNG_SHARE * body.sum(axis=AXIAL).max()
    dense = 2 * counts(labels, scanned & (hu > ROOM_HU)) > counts(labels, scanned)
    stacks = pieces(dense[labels])
    return np.asarray((counts(stacks, (deep & dense)[labels]) > 0)[stacks])


def _thin_walls(hu: NDArray[np.int16], inner: Mask) -> Mask:
    """A top-hat transform. Most of the air has no wall in it, so the median response is the noise."""
    prominence_hu = hu - dilate(erode(hu))
    noise_hu = np.median(prominence_hu[inner]) if inner.any() else 0
    return np.asarray(prominence_hu > max(_WALL_HU, _WALL_TO_NOISE * int(noise_hu)))


def _chest_level(lung: Mask) -> Mask:
    """The slices above the lowest quarter of a lung, which the gut may reach, and below the head's air."""
    areas = lung.sum(axis=AXIAL)
    low, top = np.searchsorted(areas.cumsum(), [0.25 * areas.sum(), areas.sum()])
    level = np.zeros((len(lung), 1, 1), bool)
    level[low : top + (top - low) // 3 + 1] = True  # the other lung's apex may stand higher
    return level
