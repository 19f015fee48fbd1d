"""Peaks on the scan's own voxels, since a speck of calcium fades on a coarse grid."""

import numpy as np
from scipy import ndimage

from tbdask.anatomy.rays import sample
from tbdask.arrays import Floats, Indices, Reals
from tbdask.findings.lung import VOXEL_MM, Lung

_BLUR_MM = (20, 50), (0.5, 1.0)  # by the noise in HU: it undoes a sharp kernel's grain and overshoot
_RINGS_MM = np.arange(0, 6.1, 0.5)
_TURNS = np.arange(12) * np.pi / 6
_RING = np.column_stack([np.zeros_like(_TURNS), np.sin(_TURNS), np.cos(_TURNS)])


def close_ups(lung: Lung, peaks: Indices) -> tuple[Floats, Reals]:
    """The highest density near each peak, and its width in that slice at half its height."""
    grid = lung.scan.grid
    centres = np.round((VOXEL_MM * peaks + lung.grid.origin_mm - grid.origin_mm) / grid.spacing_mm).astype(int)
    near = np.round(VOXEL_MM / np.array(grid.spacing_mm)).astype(int)
    hu = _patches(lung, centres, near).reshape(len(peaks), np.prod(2 * near + 1))
    tops = centres - near + np.column_stack(np.unravel_index(hu.argmax(axis=1), 2 * near + 1))
    return hu.max(axis=1), _widths_mm(lung, tops)


def _widths_mm(lung: Lung, tops: Indices) -> Reals:
    """The median of each ring passes over the vessels and the wall that a peak touches."""
    rings = _RINGS_MM[:, None, None] * _RING / lung.scan.grid.spacing_mm
    half = np.ceil(rings.max(axis=(0, 1))).astype(int)
    stack = _patches(lung, tops, half)[:, 0]
    middles = half + np.outer(np.arange(len(tops)), (1, 0, 0))
    profiles = np.minimum.accumulate(np.median(sample(stack, middles[:, None, None] + rings), axis=-1), axis=1)
    return np.array([2 * np.interp(-(hu[0] + hu[-1]) / 2, -hu, _RINGS_MM) for hu in profiles])


def _patches(lung: Lung, centres: Indices, half: Indices) -> Floats:
    """The blurred scan, up to so many voxels from each centre."""
    grid = lung.scan.grid
    blur = np.interp(lung.noise_hu, *_BLUR_MM) / np.array(grid.spacing_mm)
    rim = np.round(2.5 * blur).astype(int)
    offsets = np.ix_(*(np.arange(-length, length + 1) for length in half + rim))
    index = [(centres[:, axis, None, None, None] + offsets[axis]).clip(0, grid.shape[axis] - 1) for axis in range(3)]
    patches = ndimage.gaussian_filter(
        lung.scan.voxels[tuple(index)], blur, output=np.float32, axes=(1, 2, 3), radius=rim.tolist()
    )
    return np.asarray(patches[:, *map(slice, rim, rim + 2 * half + 1, strict=True)])
