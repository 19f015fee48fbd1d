"""The trachea and main bronchi."""

import numpy as np

from tbdask.anatomy.air import Air
from tbdask.anatomy.morphology import AXIAL, counts, dilate, pieces, sections
from tbdask.anatomy.sides import Midline
from tbdask.arrays import Mask

_MAX_SECTION_SHARE = 0.025  # of the body's section: room for the carina, where the airway is widest
_LUMEN_HU = -850
_MIN_LUMEN_SHARE = 0.3


def find_airways(air: Air, midline: Midline, body_section: float) -> Mask:
    """Chains of small, dark axial sections down the middle of the chest. They include an oesophagus that holds air.

    A bronchus leaves its chain where its section joins a lung's. Unlike a region grown by density,
    a chain cannot leak into emphysema. `body_section` is in voxels.
    """
    walled = air.walled
    labels = sections(walled)
    small = counts(labels, walled) <= _MAX_SECTION_SHARE * body_section
    buried = counts(labels, walled & dilate(~air.body, AXIAL)) == 0
    links = walled & (small & buried)[labels]
    chains = pieces(links)
    lumen = counts(chains, links & midline.central(walled.shape[2]) & (air.hu < _LUMEN_HU))
    # The chain with the most lumen is the trachea, even where scarring has pulled most of it to one side.
    chosen = (lumen > _MIN_LUMEN_SHARE * counts(chains, links)) | (lumen == max(lumen.max(), 1))
    return np.asarray(chosen[chains])
