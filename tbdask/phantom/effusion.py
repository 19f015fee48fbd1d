"""Free pleural fluid in a patient who lies supine. It replaces lung, and does not push it."""

import numpy as np
from scipy import ndimage

from tbdask.findings.results import Tissue
from tbdask.phantom.canvas import Canvas
from tbdask.phantom.drawing import Field
from tbdask.phantom.lesions import Lesion
from tbdask.phantom.sites import Site

_FLUID_HU = 10.0
_SMOOTHING_MM, _SLACK_MM = 6.0, 4.0


def effusion(site: Site, lesion: Lesion, size_mm: float) -> Canvas:
    """Its surface lies between a level and the curve of the back: a crescent whose horns climb the sides."""
    flatness, tilt = site.rng.uniform(0.45, 0.7), site.rng.uniform(0.07, 0.16)
    back_mm = _back_mm(site)

    def level_mm(z: Field, y: Field, x: Field) -> Field:
        """Rises by 1 for each millimetre of fluid that it takes to reach a point."""
        rows, columns = ((mm - site.corner_mm[axis]) / site.spacing_mm[axis] for axis, mm in ((0, z), (2, x)))
        wall_mm = ndimage.map_coordinates(back_mm, np.broadcast_arrays(rows, columns), order=1, mode="nearest")
        return np.asarray(y + (tilt * z - (1 - flatness) * wall_mm), np.float32)

    rough_mm = level_mm(*site.points_mm.T)
    if lesion.volume_ml:
        top_mm = float(np.quantile(rough_mm, min(1, lesion.volume_ml / site.point_ml / len(rough_mm))))
    else:
        top_mm = float(rough_mm.min()) + size_mm
    wet_mm = site.points_mm[rough_mm < top_mm + _SLACK_MM]
    canvas = site.canvas(wet_mm.min(axis=0), wet_mm.max(axis=0))
    fine_mm = level_mm(*canvas.axes)
    if lesion.volume_ml:
        top_mm = canvas.level_for(fine_mm, lesion.volume_ml)
    canvas.paint(fine_mm < top_mm, _FLUID_HU if lesion.hu is None else lesion.hu, Tissue.EFFUSION)
    return canvas


def _back_mm(site: Site) -> Field:
    """The y of the lung's back for every z and x, smoothed and continued beyond the lung."""
    spacing_mm = site.spacing_mm[::2]
    back_mm = np.minimum(site.lung.argmax(axis=1) * site.spacing_mm[1], site.extent_mm[1] / 2)
    nearest = ndimage.distance_transform_edt(~site.lung.any(axis=1), spacing_mm, False, True)
    return np.asarray(ndimage.gaussian_filter(back_mm[tuple(nearest)], np.divide(_SMOOTHING_MM, spacing_mm)))
