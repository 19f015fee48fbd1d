"""Simulated chests, and lesions to implant in them or in real scans, for the demo, the tests and the benchmarks."""

from tbdask.phantom.chest import Chest, simulate_chest
from tbdask.phantom.cohort import cohort_case
from tbdask.phantom.implant import implant_lesions
from tbdask.phantom.lesions import Implanted, Lesion, LesionKind, LesionTruth, Placement
from tbdask.phantom.patterns import DIFFICULTIES, Difficulty, draw_lesions
from tbdask.phantom.scanner import Look, estimate_look, sharp_kernel, soft_kernel, thick_lungs, thick_slices

__all__ = [
    "DIFFICULTIES", "Chest", "Difficulty", "Implanted", "Lesion", "LesionKind", "LesionTruth", "Look", "Placement",
    "cohort_case", "draw_lesions", "estimate_look", "implant_lesions", "sharp_kernel", "simulate_chest", "soft_kernel",
    "thick_lungs", "thick_slices",
]  # fmt: skip
