"""Axial slices as the pictures that an ImageNet network takes. The network is in `trunk`, which needs torch."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tbdask.arrays import Indices
from tbdask.texture.slices import grey_levels


def pictures(
    hu: NDArray[np.int16], lungs: NDArray[np.uint8], masked: bool, pixels: int
) -> tuple[Indices, NDArray[np.uint8]]:
    """The slices of a slab that are used, and their pictures [slice, pixels, pixels].

    If `masked`, those are the slices that hold lung, and all but the lung is black.
    """
    used = np.flatnonzero(lungs.any(axis=(1, 2))) if masked else np.arange(len(hu))
    squares = np.empty((len(used), pixels, pixels), np.uint8)
    for square, z in zip(squares, used, strict=True):
        levels = grey_levels(hu[z])
        if masked:
            levels = levels * (lungs[z] > 0)
        square[:] = _resized(levels[::-1, ::-1], pixels)  # the front at the top, the patient's right on the left
    return used, squares


def _resized(levels: NDArray[np.uint8], pixels: int) -> NDArray[np.uint8]:
    """Centred on a black square, so that nothing is stretched."""
    margins = [max(levels.shape) - length for length in levels.shape]
    square = np.pad(levels, [(margin // 2, margin - margin // 2) for margin in margins])
    return np.asarray(Image.fromarray(square).resize((pixels, pixels), Image.Resampling.BILINEAR))  # antialiased
