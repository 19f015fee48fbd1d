"""From a drawn lesion to voxels that look as if the host's scanner had seen it."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.morphology import AXIAL, dilate
from tbdask.arrays import Mask
from tbdask.findings.results import Tissue
from tbdask.phantom.canvas import Canvas
from tbdask.phantom.drawing import Field
from tbdask.phantom.scanner import Look, as_hu

_RIM_MM = 2.5  # how far the lung's darkness spreads beyond its mask, besides one slice
_FAT_HU, _MUSCLE_HU, _ENHANCED_HU = -130.0, 70.0, 110.0


def blended(host: NDArray[np.int16], canvas: Canvas, look: Look, spared: Mask) -> NDArray[np.int16]:
    """The canvas's box with the lesion in it. `spared` is the other lung, and what earlier lesions left aerated."""
    hu, sigmas = host.astype(np.float32), np.divide(look.blur_mm, canvas.scan_grid.spacing_mm)
    opacity = canvas.averaged(canvas.opacity) * canvas.scan_room
    cover, weighted_hu, in_lung = (
        ndimage.gaussian_filter(field, sigmas, output=np.float32, truncate=3)
        for field in (opacity, canvas.averaged(canvas.opacity * canvas.hu) * canvas.scan_room, canvas.scan_room)
    )
    lesion_hu = weighted_hu / np.maximum(cover, 1e-6)
    cover /= np.maximum(in_lung, 1e-6)  # the share of a voxel's lung, so that it does not fade at the pleura
    smooth_hu = ndimage.gaussian_filter(hu, 0.8, axes=AXIAL, truncate=2)
    near = _near(canvas)
    wall_hu = _wall_hu(hu, ~near & (smooth_hu > 1.5 * _FAT_HU), canvas)
    # Just outside the mask, voxels are dark with the lung's air. Left alone, they would outline the lesion.
    darkened = ((wall_hu + 10 - smooth_hu) / 20).clip(0, 1) * (near & ~spared)
    cover = np.where(canvas.scan_room, cover * (1 - _enhanced(smooth_hu, canvas)), darkened * _beside(cover, canvas))
    lesion_hu += (1 - in_lung) * (wall_hu - lesion_hu)
    # The host's share of each voxel brings its own share of noise.
    noise_hu = np.sqrt((cover * (2 - cover)).clip(0)) * look.noise(canvas.scan_grid, canvas.rng)
    return np.where(cover > 0.002, as_hu(hu + cover * (lesion_hu - hu) + noise_hu), host)


def _near(canvas: Canvas) -> Mask:
    near = canvas.scan_room
    for axis, step_mm in enumerate(canvas.scan_grid.spacing_mm):
        for _ in range(round(_RIM_MM / step_mm) + (axis == 0) or 1):
            near = dilate(near, (axis,))
    return near


def _beside(cover: Field, canvas: Canvas) -> Field:
    """The cover of the nearest lung."""
    sigmas = np.divide(_RIM_MM / 2, canvas.scan_grid.spacing_mm).clip(0.5)
    return _continued(cover, canvas.scan_room, sigmas, truncate=4)


def _wall_hu(hu: Field, wall: Mask, canvas: Canvas) -> Field:
    """The fat or muscle beyond the rim."""
    sigmas = np.divide(_RIM_MM, canvas.scan_grid.spacing_mm).clip(0.7)
    return _continued(hu.clip(_FAT_HU, _MUSCLE_HU), wall, sigmas, truncate=3)


def _continued(values: Field, known: Mask, sigmas: Field, truncate: float) -> Field:
    """The mean of the known values nearby, or 0 where there are none."""
    total, weight = (
        ndimage.gaussian_filter(field, sigmas, output=np.float32, truncate=truncate)
        for field in (values * known, known)
    )
    return np.asarray(total / (weight + 1e-9))


def _enhanced(smooth_hu: Field, canvas: Canvas) -> Field:
    """Vessels with contrast in them show through consolidation, but not through air or fluid."""
    solid = canvas.averaged(canvas.tissue == Tissue.CONSOLIDATION) * (canvas.averaged(canvas.hu) > _FAT_HU)
    return np.asarray(((smooth_hu - _ENHANCED_HU) / 40 + 1).clip(0, 1) * solid)
