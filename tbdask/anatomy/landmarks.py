"""Where organs lie in a supine adult's chest, as weights from 0 to 1 with soft edges.

`ramp(position, a, b)` is 0 at `a` and 1 at `b`. The positions are the millimetres of `Hemithorax`.
"""

import numpy as np

from tbdask.anatomy.filters import ramp
from tbdask.anatomy.thorax import Hemithorax
from tbdask.arrays import Floats

_HALF_WIDTH_MM, _HALF_WIDTH_AT_HEART_MM = 30, 48  # of the mediastinum


def sternum(half: Hemithorax) -> Floats:
    return (1 - half.gutter) * ramp(half.lateral_mm, 45, 30)


def midline(half: Hemithorax) -> Floats:
    return (1 - half.gutter) * ramp(half.lateral_mm, 12, 0)


def mediastinum(half: Hemithorax) -> Floats:
    """On the heart's side it is wider, but narrows above the heart in front, and above the arch behind."""
    width_mm: Floats | float = _HALF_WIDTH_MM
    if half.holds_heart:
        front = ramp(half.from_back_mm, 100, 120)
        above_heart, above_arch = ramp(half.height_mm, 15, 45), ramp(half.height_mm, 70, 90)
        above = front * above_heart + (1 - front) * above_arch
        width_mm = np.asarray(_HALF_WIDTH_AT_HEART_MM - (_HALF_WIDTH_AT_HEART_MM - _HALF_WIDTH_MM) * above)
    return (1 - half.gutter) * ramp(half.lateral_mm - width_mm, 10, -10)


def hilum(half: Hemithorax) -> Floats:
    return ramp(half.from_airways_mm, 22, 8)


def upper_chest(half: Hemithorax) -> Floats:
    return ramp(half.height_mm, 5, 30)


def heart_and_dome(half: Hemithorax) -> Floats:
    return _below_arch(half) * ramp(half.from_back_mm, 45, 65)


def heart(half: Hemithorax) -> Floats:
    return _below_arch(half) * ramp(half.from_back_mm, 70, 90)


def clear_of_heart(half: Hemithorax) -> Floats:
    """Behind it or beside it."""
    return np.maximum(ramp(half.from_back_mm, 100, 85), ramp(half.lateral_mm, 105, 120))


def descending_aorta(half: Hemithorax) -> Floats:
    return ramp(half.lateral_mm, 60, 45) * ramp(half.from_back_mm, 25, 40) * ramp(half.from_back_mm, 105, 90)


def plain_pleura(half: Hemithorax) -> Floats:
    """Where a normal lung has no dents: away from the hilum, the mediastinum and the cardiac notch."""
    plain = ramp(half.from_airways_mm, 30, 50) * ramp(half.lateral_mm, 35, 50)
    return plain * ramp(half.from_back_mm, 115, 95) if half.holds_heart else plain


def behind_dome(half: Hemithorax) -> Floats:
    return ramp(half.from_back_mm, 75, 55)


def _below_arch(half: Hemithorax) -> Floats:
    return ramp(half.height_mm, 45, 30)
