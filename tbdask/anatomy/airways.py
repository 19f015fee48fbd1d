"""The trachea and main bronchi."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.morphology import AXIAL, Mask, pieces, sections
from tbdask.anatomy.sides import Midline

_MAX_SECTION_SHARE = 0.025  # of the body's section: room for the carina, where the airway is widest
_LUMEN_HU = -850


def find_airways(walled: Mask, hu: NDArray[np.int16], body: Mask, midline: Midline) -> Mask:
    """The chain of small, dark axial sections that runs down the middle of the chest.

    A bronchus leaves the chain where its section joins a lung's. Unlike a region grown by density,
    the chain cannot leak into emphysema.
    """
    labels = sections(walled)
    areas = np.bincount(labels[walled], minlength=1)
    small = walled & (areas <= _MAX_SECTION_SHARE * np.median(body.sum(axis=AXIAL)))[labels]
    chains = pieces(small)
    central = np.abs(np.arange(hu.shape[2]) - midline.x) <= midline.reach
    evidence = np.bincount(chains[small & central & (hu < _LUMEN_HU)], minlength=1)
    return np.asarray(small & (chains == evidence.argmax()))
