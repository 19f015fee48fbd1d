"""From labelled voxels to volumes, shares, lesions and a score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial import KDTree

from tbdask.anatomy.grid import LEFT, RIGHT, SIDE_NAMES
from tbdask.anatomy.morphology import Slices, each_piece, places_of
from tbdask.anatomy.rays import directions
from tbdask.arrays import Indices, Mask
from tbdask.findings.cavities import Cavity
from tbdask.findings.lung import VOXEL_ML, VOXEL_MM, Lung
from tbdask.findings.results import ZONES, Burden, Kind, Lesion, Measurements, Side, Tissue, Zone

CAVITY_POINTS = 40

_SHARE_OF_BOTH = {RIGHT: 0.53, LEFT: 0.47}
_MIN_SIZE_RATIO = 0.6  # of the volume that the other lung suggests
_MIN_AERATED_SHARE = 0.01  # of both lungs
_LISTED_ML: dict[Kind, float] = {"consolidation": 0.3, "ground_glass": 1.0, "effusion": 1.0, "calcification": 0.0}
_DIFFUSE_HU = -700
_BASES_APART_MM = 45
_CALIPERS = np.split(directions(200), 10)  # in groups whose projections fit the cache


@dataclass(frozen=True)
class Reading:
    """What the detectors found in one lung."""

    lung: Lung
    tissue: NDArray[np.uint8]
    cavities: list[Cavity]
    nodules: Indices
    free_air_ml: float

    @cached_property
    def by_slice(self) -> Indices:
        """The count of each `Tissue` in each slice, with clear lung first."""
        slices = zip(self.tissue, self.lung.mask, strict=True)
        return np.array([np.bincount(tissue[mask], minlength=len(Tissue) + 1) for tissue, mask in slices])

    @cached_property
    def base_mm(self) -> float:
        """The height under which a twentieth of the lung and its effusion lie."""
        below = self.by_slice.sum(axis=1).cumsum()
        return self.lung.grid.origin_mm[0] + VOXEL_MM * int(np.searchsorted(below, 0.05 * below[-1]))

    @cached_property
    def zones(self) -> NDArray[np.str_]:
        """Each slice's zone."""
        lung = self.by_slice.sum(axis=1) - self.by_slice[:, Tissue.EFFUSION]
        held = np.flatnonzero(lung >= 0.01 * lung.max())
        thirds = 3 * (held[-1] + 0.5 - np.arange(len(self.tissue))) // (held[-1] + 1 - held[0])
        return np.asarray(np.take(ZONES, thirds.clip(0, 2).astype(int)))


def summarise(readings: Sequence[Reading]) -> Measurements:
    total = sum(int(reading.by_slice.sum()) for reading in readings)
    readings = [one for one in readings if one.by_slice.sum() >= _MIN_AERATED_SHARE * total or one.free_air_ml]
    kinds = get_args(Kind)
    lesions = sorted(
        (lesion for reading in readings for lesion in _lesions(reading)),
        key=lambda lesion: (kinds.index(lesion.kind), -lesion.volume_ml),
    )
    sides = {reading.lung.side: _side(reading, lesions) for reading in readings}
    # The larger side tells what both would hold.
    both_ml = max((s.whole.lung_ml + s.effusion_ml + s.free_air_ml) / _SHARE_OF_BOTH[key] for key, s in sides.items())
    sides = {key: _with_loss(side, _SHARE_OF_BOTH[key] * both_ml) for key, side in sides.items()}
    return Measurements(sides, tuple(lesions), _timika(sides, both_ml), tuple(_flags(readings, sides)))


def _side(reading: Reading, lesions: Sequence[Lesion]) -> Side:
    own = [lesion for lesion in lesions if lesion.side == reading.lung.side and lesion.kind == "cavity"]
    zones = {
        zone: _burden(reading.by_slice[reading.zones == zone], [cavity for cavity in own if cavity.zone == zone])
        for zone in ZONES
    }
    effusion_ml = VOXEL_ML * float(reading.by_slice[:, Tissue.EFFUSION].sum())
    return Side(_burden(reading.by_slice, own), zones, effusion_ml, volume_loss=False, free_air_ml=reading.free_air_ml)


def _burden(by_slice: Indices, cavities: Sequence[Lesion]) -> Burden:
    counts = by_slice.sum(axis=0).tolist()
    lung = sum(counts) - counts[Tissue.EFFUSION]
    pct = [100 * count / max(lung, 1) for count in counts]
    return Burden(
        lung_ml=lung * VOXEL_ML,
        involved_pct=sum(pct[1:]) - pct[Tissue.EFFUSION],
        consolidation_pct=pct[Tissue.CONSOLIDATION],
        ground_glass_pct=pct[Tissue.GROUND_GLASS],
        nodules_pct=pct[Tissue.NODULES] + pct[Tissue.CALCIFICATION],
        cavity_pct=pct[Tissue.CAVITY],
        cavity_count=len(cavities),
        cavity_ml=float(sum(cavity.volume_ml for cavity in cavities)),
        calcification_mm3=1000 * VOXEL_ML * counts[Tissue.CALCIFICATION],
    )


def _with_loss(side: Side, expected_ml: float) -> Side:
    """What a lung lacks of the smallest normal size counts as involved."""
    if (kept := side.whole.lung_ml / (_MIN_SIZE_RATIO * expected_ml)) >= 1:
        return side
    whole = replace(side.whole, involved_pct=100 - kept * (100 - side.whole.involved_pct))
    return replace(side, whole=whole, volume_loss=True)


def _timika(sides: dict[int, Side], both_ml: float) -> float:
    """A lung weighs as much as it should hold, and one that was not found is wholly involved."""
    involved_pct = [sides[key].whole.involved_pct if key in sides else 100 for key in _SHARE_OF_BOTH]
    weights = [
        sides[key].whole.lung_ml if key in sides and not sides[key].volume_loss else share * both_ml
        for key, share in _SHARE_OF_BOTH.items()
    ]
    cavitated = any(side.whole.cavity_count for side in sides.values())
    return float(np.average(involved_pct, weights=weights)) + CAVITY_POINTS * cavitated


def _flags(readings: Sequence[Reading], sides: dict[int, Side]) -> Iterator[str]:
    for key, name in SIDE_NAMES.items():
        if key not in sides:
            yield f"no aerated {name} lung found"
        elif sides[key].volume_loss:
            yield f"{name} lung has lost volume"
        if key in sides and sides[key].free_air_ml:
            yield f"{name} pneumothorax or giant bulla"
    if len(readings) == 2:
        low, high = sorted(readings, key=lambda reading: reading.base_mm)
        if high.base_mm - low.base_mm > _BASES_APART_MM * high.lung.scale:
            yield f"{SIDE_NAMES[high.lung.side]} base is high: a raised diaphragm or an opaque lobe"
    if all(reading.lung.normal_hu > _DIFFUSE_HU for reading in readings):
        yield "dense lungs: expiration or diffuse disease"


def _lesions(reading: Reading) -> Iterator[Lesion]:
    for cavity in reading.cavities:
        lesion = _lesion(reading, "cavity", _places(cavity.box, cavity.air))
        yield replace(lesion, volume_ml=cavity.air_ml, wall_mm=cavity.wall_mm)
    for kind, least_ml in _LISTED_ML.items():
        if reading.by_slice[:, Tissue[kind.upper()]].any():
            for box, piece in each_piece(reading.tissue == Tissue[kind.upper()], least=round(least_ml / VOXEL_ML)):
                yield _lesion(reading, kind, _places(box, piece))
    yield from _clusters(reading)


def _clusters(reading: Reading) -> Iterator[Lesion]:
    """Nodules within 20 mm of one another are one cluster."""
    peaks = reading.nodules[reading.tissue[tuple(reading.nodules.T)] == Tissue.NODULES]
    if not len(peaks):
        return
    clusters = fclusterdata(peaks, 20 / VOXEL_MM, "distance") if len(peaks) > 1 else np.ones(1, int)
    places = places_of(reading.tissue == Tissue.NODULES)
    owners = clusters[KDTree(peaks).query(places)[1]]
    for cluster, count in zip(*np.unique(clusters, return_counts=True), strict=True):
        yield replace(_lesion(reading, "nodules", places[owners == cluster]), count=int(count))


def _places(box: Slices, voxels: Mask) -> Indices:
    return np.asarray(places_of(voxels) + [axis.start for axis in box])


def _lesion(reading: Reading, kind: Kind, places: Indices) -> Lesion:
    lung, centre = reading.lung, places.mean(axis=0)
    z, y, x = (lung.grid.origin_mm + VOXEL_MM * centre).tolist()
    zone: Zone = reading.zones[round(centre[0])].item()
    some = places[:: len(places) // 20_000 + 1].T.astype(np.float64)
    span = max(np.ptp(calipers @ some, axis=1).max() for calipers in _CALIPERS)
    mean_hu = float(lung.hu[tuple(places.T)].mean())
    return Lesion(kind, lung.side, zone, (z, y, x), len(places) * VOXEL_ML, VOXEL_MM * float(span + 1), mean_hu)
