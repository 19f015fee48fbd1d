"""Names for the kinds of array that many modules pass around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]  # voxels and features
Reals = NDArray[np.float64]  # statistics
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
