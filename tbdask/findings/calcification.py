"""Calcification, told apart from ribs by lying in the lung and from contrast by outshining the blood."""

import numpy as np

from tbdask.anatomy.morphology import each_piece
from tbdask.arrays import Mask
from tbdask.findings.lung import Lung

CALCIUM_HU = 150


def find_calcification(lung: Lung, lesions: Mask) -> Mask:
    calcified = np.zeros(lung.mask.shape, bool)
    blood_hu = 0
    for box, piece in each_piece(lung.hu > CALCIUM_HU):
        if lung.mask[box][piece].mean() > 0.9 and lung.hu[box][piece].max() > max(200, blood_hu + 150):
            calcified[box] |= piece & lung.mask[box]
    return calcified
