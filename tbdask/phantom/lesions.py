"""What can be asked of the implanter, and what it answers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import Vector, Volume

LesionKind = Literal["consolidation", "ground_glass", "cavity", "nodules", "calcification", "effusion", "bulla"]
Placement = Literal["deep", "costal", "apical", "mediastinal", "diaphragmatic"]


@dataclass(frozen=True)
class Lesion:
    """A lesion to paint. A kind ignores the fields that do not apply to it."""

    kind: LesionKind
    side: int
    size_mm: float | None = None
    """The outer diameter of a ball of its volume, or an effusion's depth. By default it suits the lung."""
    volume_ml: float | None = None
    """Of consolidation, ground glass or an effusion. It overrides `size_mm`."""
    placement: Placement = "deep"
    """The pleura that it lies against, if any."""
    hu: float | None = None
    """Of its solid, fluid or calcium, or of the lung within ground glass."""
    wall_mm: float | None = None
    """Of a cavity or bulla, or the soft rim of a calcification."""
    halo_mm: float = 0.0
    """Of ground glass around consolidation."""
    bronchi: bool = False
    """Air bronchograms in consolidation, or a cavity's draining bronchus."""
    fluid_share: float = 0.0
    """Of a cavity's inside."""
    within_ml: float = 0.0
    """The volume of the consolidation that a cavity lies in, with the cavity."""
    nodule_mm: tuple[float, float] = (3.0, 6.0)
    """The least and greatest diameter in a cluster."""
    nodule_count: int = 40


@dataclass(frozen=True)
class LesionTruth:
    """A lesion as painted, measured before the scanner's blur and on thinner slices than the scan's."""

    label: int
    request: Lesion
    centre_mm: Vector
    """The centroid in the patient's space: of its air if it has any."""
    volume_ml: float
    """With its air and its halo."""
    air_ml: float
    air_longest_mm: float
    wall_mm: float | None
    """The median thickness. A cavity in consolidation has none."""

    @property
    def kind(self) -> LesionKind:
        return self.request.kind

    @property
    def side(self) -> int:
        return self.request.side

    @property
    def placement(self) -> Placement:
        return self.request.placement

    @property
    def air_diameter_mm(self) -> float:
        """Of a ball with the air's volume."""
        return ball_mm(self.air_ml)


@dataclass(frozen=True)
class Implanted:
    """A CT with lesions, and their truth on its grid."""

    ct: Volume[np.int16]
    labels: NDArray[np.uint8]
    """Each lesion's `label`: from 1, in the order asked for."""
    tissue: NDArray[np.uint8]
    """`findings.results.Tissue`. A bulla is 0, and a cavity's wall and fluid are consolidation."""
    lesions: tuple[LesionTruth, ...]


def ball_mm(volume_ml: float) -> float:
    return float(np.cbrt(6000 / np.pi * volume_ml))
