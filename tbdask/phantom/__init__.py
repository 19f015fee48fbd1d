"""Simulated chests with known lungs and lesions, for the demo and the tests."""

from tbdask.phantom.chest import Chest, simulate_chest
from tbdask.phantom.cohort import cohort_case
from tbdask.phantom.lesions import Lesion, LesionKind, LesionTruth, implant_lesions

__all__ = ["Chest", "Lesion", "LesionKind", "LesionTruth", "cohort_case", "implant_lesions", "simulate_chest"]
