"""The graph CNN's mean histograms as pictures, after the 2019 paper's figure 2."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from tbdask.arrays import Floats
from tbdask.report.painting import data_uri


def draw_class_means(classes: Sequence[str], means: Floats) -> dict[str, list[str]]:
    """From [class, channel, first value, second value] to a data URI per class and channel.

    The first value runs to the right and the second upwards. A channel has one scale for all classes, and a square
    root keeps its peak from hiding the rest.
    """
    peaks = means.max(axis=(0, 2, 3), keepdims=True)
    shades = np.uint8(255 * np.sqrt(means / np.where(peaks > 0, peaks, 1)).swapaxes(2, 3)[:, :, ::-1])
    return {
        name: [
            data_uri(ImageOps.colorize(Image.fromarray(shade), "#fff", "#281b47", "#e88556"), "png") for shade in row
        ]
        for name, row in zip(classes, np.asarray(shades), strict=True)
    }
