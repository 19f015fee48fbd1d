import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import Volume


def with_disease(ct: Volume[np.int16], lungs: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return lungs
