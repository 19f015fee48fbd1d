"""A scan's pictures, drawn once, where its voxels are."""

import numpy as np

from tbdask.anatomy.grid import Volume
from tbdask.findings.results import Findings
from tbdask.report.content import Pictures, Slice


def draw_pictures(ct: Volume[np.int16], findings: Findings) -> Pictures:
    """`ct` is at the scan's own resolution; `findings` may lie on any grid in the same millimetres."""
    blank = Slice(plane="coronal", window="lung", position_mm=0, grey="data:,", outlines="data:,")
    return Pictures(thumbnail="data:,", extent_mm=(1, 1, 1), top_mm=0, coronal=blank, key_slices=(), stack=())
