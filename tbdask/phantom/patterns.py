"""Random sets of lesions, from easy to hard."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tbdask.anatomy.grid import ball_ml
from tbdask.phantom.lesions import Lesion, LesionKind, Placement

Difficulty = Literal["easy", "medium", "hard"]
DIFFICULTIES: tuple[Difficulty, ...] = ("easy", "medium", "hard")

_CLEAR_CASE_CHANCE, _CLEAR_SIDE_CHANCE = 0.1, 0.15
_PLEURAE: tuple[Placement, ...] = ("costal", "costal", "costal", "apical", "apical", "mediastinal", "diaphragmatic")
_ORDER: tuple[LesionKind, ...] = (
    "effusion", "cavity", "bulla", "calcification", "consolidation", "ground_glass", "nodules",
)  # fmt: skip


@dataclass(frozen=True)
class _Ranges:
    pleural_chance: float
    feature_chance: float
    """Of each of: a halo, bronchi, a fluid level, consolidation around a cavity, a soft rim and a bulla."""
    consolidation_ml: tuple[float, float]
    air_mm: tuple[float, float]
    wall_mm: tuple[float, float]
    effusion_ml: tuple[float, float]
    calcium_mm: tuple[float, float]
    calcium_hu: tuple[float, float]
    glass_hu: tuple[float, float]
    least_nodule_mm: float


_RANGES: dict[Difficulty, _Ranges] = {
    "easy": _Ranges(0.2, 0.15, (5, 80), (14, 40), (4, 9), (200, 800), (7, 15), (600, 1200), (-580, -450), 4),
    "medium": _Ranges(0.55, 0.3, (10, 250), (9, 50), (2.5, 12), (80, 1000), (4, 12), (350, 1200), (-650, -450), 3),
    "hard": _Ranges(0.85, 0.45, (30, 600), (6, 50), (2, 12), (30, 1000), (3, 9), (200, 800), (-700, -500), 2),
}


def draw_lesions(rng: np.random.Generator, lung_ml: Mapping[int, float], difficulty: Difficulty) -> list[Lesion]:
    """Lesions for the sides in `lung_ml`, in the order to implant them. One case in ten is clear."""
    if rng.random() < _CLEAR_CASE_CHANCE:
        return []
    lesions = []
    for side, volume_ml in lung_ml.items():
        if len(lung_ml) == 1 or rng.random() > _CLEAR_SIDE_CHANCE:
            lesions += list(_Dice(rng, _RANGES[difficulty], side, volume_ml).lesions())
    return sorted(lesions, key=lambda lesion: _ORDER.index(lesion.kind))


@dataclass(frozen=True)
class _Dice:
    """Draws for one lung. No lesion takes more than a share of it, so that all have room."""

    rng: np.random.Generator
    ranges: _Ranges
    side: int
    lung_ml: float

    def lesions(self) -> Iterator[Lesion]:
        chances = [
            (self._effusion, [0.35]),
            (self._cavity, [0.6, 0.5, 0.3]),
            (self._bulla, [self.ranges.feature_chance, 0.4]),
            (self._calcification, [0.4, 0.4, 0.3]),
            (self._consolidation, [0.7, 0.3]),
            (self._ground_glass, [0.35]),
            (self._nodules, [0.5, 0.4]),
        ]
        for make, of_one_more in chances:
            for chance in of_one_more:
                if self.rng.random() > chance:
                    break
                yield make()

    def _between(self, low: float, high: float) -> float:
        """Evenly in the logarithm, so that small lesions are as common as in patients."""
        return float(low * (high / low) ** self.rng.random())

    def _volume_ml(self, limits_ml: tuple[float, float], most_share: float) -> float:
        return min(self._between(*limits_ml), most_share * self.lung_ml)

    def _sometimes(self, value: float) -> float:
        return value if self.rng.random() < self.ranges.feature_chance else 0.0

    def _placement(self) -> Placement:
        return _PLEURAE[self.rng.integers(len(_PLEURAE))] if self.rng.random() < self.ranges.pleural_chance else "deep"

    def _effusion(self) -> Lesion:
        volume_ml = self._volume_ml(self.ranges.effusion_ml, 0.4)
        return Lesion("effusion", self.side, volume_ml=volume_ml, placement="costal", hu=self.rng.uniform(0, 20))

    def _cavity(self) -> Lesion:
        wall_mm = self._between(*self.ranges.wall_mm)
        size_mm = self._between(*self.ranges.air_mm) + 2 * wall_mm
        return Lesion(
            "cavity",
            self.side,
            size_mm,
            placement=self._placement(),
            hu=self.rng.uniform(15, 55),
            wall_mm=wall_mm,
            bronchi=bool(self._sometimes(1)),
            fluid_share=self._sometimes(self.rng.uniform(0.1, 0.5)),
            within_ml=self._sometimes(min(1.5 * ball_ml(size_mm) + self._between(15, 120), 0.12 * self.lung_ml)),
        )

    def _bulla(self) -> Lesion:
        wall_mm = max(0.0, self.rng.uniform(-0.3, 1))
        return Lesion("bulla", self.side, self._between(10, 45), placement=self._placement(), wall_mm=wall_mm)

    def _calcification(self) -> Lesion:
        size_mm, hu = self._between(*self.ranges.calcium_mm), self.rng.uniform(*self.ranges.calcium_hu)
        placement = self._placement() if self.rng.random() < 0.4 else "deep"
        rim_mm = self._sometimes(self.rng.uniform(1, 4))
        return Lesion("calcification", self.side, size_mm, placement=placement, hu=hu, wall_mm=rim_mm)

    def _consolidation(self) -> Lesion:
        return Lesion(
            "consolidation",
            self.side,
            volume_ml=self._volume_ml(self.ranges.consolidation_ml, 0.25),
            placement=self._placement(),
            hu=self.rng.uniform(0, 60),
            halo_mm=self.rng.uniform(2, 4) + self._sometimes(self.rng.uniform(2, 6)) if self.rng.random() < 0.7 else 0,
            bronchi=bool(self._sometimes(1)),
        )

    def _ground_glass(self) -> Lesion:
        volume_ml, hu = self._volume_ml((10, 200), 0.1), self.rng.uniform(*self.ranges.glass_hu)
        return Lesion("ground_glass", self.side, volume_ml=volume_ml, placement=self._placement(), hu=hu)

    def _nodules(self) -> Lesion:
        return Lesion(
            "nodules",
            self.side,
            self.rng.uniform(30, 70),
            placement=self._placement(),
            nodule_mm=(self.ranges.least_nodule_mm, self.rng.uniform(5, 10)),
            nodule_count=round(self._between(15, 120)),
        )
