"""Pleural fluid."""

import numpy as np

from tbdask.arrays import Mask
from tbdask.findings.lung import Lung


def find_effusion(lung: Lung) -> Mask:
    return np.zeros(lung.mask.shape, bool)
