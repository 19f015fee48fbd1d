"""The demo's cohort: one adult through treatment, and children, whose small chests are quick to process."""

from dataclasses import dataclass

import numpy as np

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.phantom.chest import Chest, simulate_chest
from tbdask.phantom.lesions import Lesion

TARGETS, CLINICAL = ("Severity", "Cavity"), ("Age", "HIV")

_SCANS_PER_VISIT = 8  # an adult takes as long as several children, so a small cohort has fewer of the visits
_CHILD_SCALE, _CHILD_YEARS = (0.45, 0.6), (1, 5)
_ADULT_LUNG_ML = 2200
_MISGRADED_EVERY = 7  # as readers disagree on severity; it gives the index some errors to show

_CALCIUM = Lesion("calcification", LEFT, size_mm=9)
_COURSE = {
    "baseline": (
        Lesion("cavity", RIGHT, size_mm=50, wall_mm=7, placement="apical", within_ml=100),
        Lesion("effusion", LEFT, volume_ml=350),
        Lesion("consolidation", RIGHT, volume_ml=110, placement="costal", halo_mm=4, bronchi=True),
        Lesion("cavity", LEFT, size_mm=28, wall_mm=4),
        Lesion("nodules", LEFT, size_mm=65, nodule_mm=(4, 8), nodule_count=50),
        _CALCIUM,
    ),
    "month 2": (
        Lesion("cavity", RIGHT, size_mm=38, wall_mm=5, placement="apical"),
        Lesion("effusion", LEFT, volume_ml=140),
        Lesion("consolidation", RIGHT, volume_ml=50, placement="costal"),
        Lesion("nodules", LEFT, size_mm=50, nodule_mm=(4, 7), nodule_count=25),
        _CALCIUM,
    ),
    "month 6": (Lesion("consolidation", RIGHT, volume_ml=10, placement="apical"), _CALCIUM),
}


@dataclass(frozen=True)
class Case:
    """A scan to simulate, and its row of the label table."""

    patient: int
    timepoint: str
    scale: float
    lesions: tuple[Lesion, ...]
    is_severe: bool
    age: int
    has_hiv: bool

    @property
    def scan(self) -> str:
        """The adult's sort last, or a run's first estimate of the time left would be far too long."""
        return f"phantom-{self.patient:02}" if self.patient else f"phantom-adult-{self.timepoint.replace(' ', '-')}"

    @property
    def row(self) -> dict[str, str | int]:
        return {
            "scan": self.scan,
            "patient": f"P{self.patient:02}",
            "timepoint": self.timepoint,
            "Severity": "HIGH" if self.is_severe else "LOW",
            "Cavity": "yes" if any(lesion.kind == "cavity" for lesion in self.lesions) else "no",
            "Age": self.age,
            "HIV": "positive" if self.has_hiv else "negative",
        }

    def chest(self) -> Chest:
        return simulate_chest(self.patient, scale=self.scale, lesions=self.lesions)


def demo_cohort(scans: int) -> list[Case]:
    """The adult is patient 0, and heads the list."""
    visits = list(_COURSE)[: max(1, scans // _SCANS_PER_VISIT)]
    adult = [Case(0, visit, 1, _COURSE[visit], visit == "baseline", age=41, has_hiv=False) for visit in visits]
    return adult + [_child(patient) for patient in range(1, scans - len(adult) + 1)]


def _child(patient: int) -> Case:
    """Every four patients hold each pair of severity and cavity once."""
    rng = np.random.default_rng(patient)
    is_severe, has_cavity = patient % 2 == 0, patient % 4 < 2
    scale = rng.uniform(*_CHILD_SCALE)
    lung_ml = _ADULT_LUNG_ML * scale**3
    worse, better = (RIGHT, LEFT) if rng.random() < 0.5 else (LEFT, RIGHT)
    share = rng.uniform(0.06, 0.2) if is_severe else rng.uniform(0.01, 0.08)
    chances = (
        (Lesion("effusion", better, volume_ml=rng.uniform(0.1, 0.25) * lung_ml), 0.4 if is_severe else 0.1),
        (Lesion("cavity", worse, size_mm=rng.uniform(32, 46) * scale), has_cavity),
        (Lesion("consolidation", worse, volume_ml=share * lung_ml, placement="costal", halo_mm=2), 1),
        (Lesion("nodules", better), 0.6 if is_severe else 0.3),
        (Lesion("calcification", better), 0.25),
    )
    lesions = tuple(lesion for lesion, chance in chances if rng.random() < chance)
    age = round(np.interp(scale, _CHILD_SCALE, _CHILD_YEARS))
    graded_severe = is_severe != (patient % _MISGRADED_EVERY == 0)
    return Case(patient, "baseline", scale, lesions, graded_severe, age, rng.random() < (0.4 if is_severe else 0.15))
