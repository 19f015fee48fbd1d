"""What is measured. Positions are (z, y, x) in the patient's RAS millimetres."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import Vector, Volume

Zone = Literal["upper", "middle", "lower"]
Kind = Literal["consolidation", "ground_glass", "nodules", "cavity", "effusion", "calcification"]

ZONES: tuple[Zone, ...] = ("upper", "middle", "lower")


class Tissue(IntEnum):
    """The values of the lesion volume. 0 is everything else."""

    CONSOLIDATION = 1  # with masses and the walls of cavities
    GROUND_GLASS = 2
    NODULES = 3
    CAVITY = 4  # its air
    EFFUSION = 5
    CALCIFICATION = 6


@dataclass(frozen=True)
class Burden:
    """The disease of a lung or of a zone. `lung_ml` leaves out an effusion, and the shares are of it."""

    lung_ml: float
    involved_pct: float
    """`diseased_pct`, and after volume loss the lost lung too, so that it is never zero."""
    consolidation_pct: float
    ground_glass_pct: float
    nodules_pct: float
    cavity_pct: float
    cavity_count: int
    cavity_ml: float
    calcification_mm3: float

    @property
    def diseased_pct(self) -> float:
        return self.consolidation_pct + self.ground_glass_pct + self.nodules_pct + self.cavity_pct


@dataclass(frozen=True)
class Side:
    """One lung. The zones are equal thirds of its height."""

    whole: Burden
    zones: dict[Zone, Burden]
    effusion_ml: float
    volume_loss: bool
    """It is far smaller than the other lung: collapsed, compressed, resected or opaque in part."""
    free_air_ml: float = 0.0
    """A pneumothorax or a giant bulla. It is no part of `lung_ml`."""


@dataclass(frozen=True)
class Lesion:
    """One lesion, or one cluster of nodules. A cavity's volume and diameter are those of its air."""

    kind: Kind
    side: int
    zone: Zone
    centre_mm: Vector
    volume_ml: float
    diameter_mm: float
    """The longest, in any direction."""
    mean_hu: float
    wall_mm: float | None = None
    """A cavity's median wall thickness."""
    count: int = 1
    """Of the nodules in a cluster."""


@dataclass(frozen=True)
class Measurements:
    sides: dict[int, Side]
    """A side where no aerated lung was found has no entry: it may be destroyed, not absent."""
    lesions: tuple[Lesion, ...]
    """In the order of `Kind`, and the largest of a kind first."""
    timika_analogue: float
    """The percentage of both lungs involved, plus 40 for any cavity. Lung that is lost counts as involved."""
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Findings:
    """The measurements, and the voxels that they count, on a grid of their own around the lungs."""

    measurements: Measurements
    lungs: Volume[np.uint8]
    """1 = right and 2 = left, with all disease, effusions too."""
    tissue: NDArray[np.uint8]
    """`Tissue` on the grid of `lungs`."""
