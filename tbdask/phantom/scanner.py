"""A scanner's blur and noise: measured in one scan, or changed to resemble another scanner's."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from tbdask.anatomy.grid import AIR_HU, LEFT, RIGHT, TOP_HU, Grid, Volume
from tbdask.anatomy.morphology import AXIAL, bounding_box
from tbdask.phantom.drawing import Field

_SAMPLED_SLICES = 12
_FAR_PIXELS = 4  # noise is no longer correlated at this distance, and an edge has ended
_GRAINS_PIXELS = np.linspace(0.2, 1.6, 29)


@dataclass(frozen=True)
class Look:
    """Standard deviations: of the blur, of the noise, and of the filter that gives white noise its in-plane grain."""

    blur_mm: float
    noise_hu: float
    grain_mm: float = 0.0

    def noise(self, grid: Grid, rng: np.random.Generator) -> Field:
        white = rng.standard_normal(grid.shape, np.float32)
        grainy: Field = ndimage.gaussian_filter(white, np.divide(self.grain_mm, grid.spacing_mm[1:]), axes=AXIAL)
        return grainy * (self.noise_hu / float(grainy.std()))


def estimate_look(ct: Volume[np.int16], lungs: NDArray[np.uint8]) -> Look:
    """The blur of the pleura's edge, and the noise of even soft tissue between the lungs."""
    box = bounding_box(lungs, _FAR_PIXELS + 1)
    step = max(1, len(lungs[box]) // _SAMPLED_SLICES)
    hu, pixel_mm = ct.voxels[box][::step].astype(np.float32), ct.grid.spacing_mm[2]
    noise_hu, grain_pixels = _noise(hu)
    return Look(_blur_pixels(hu, lungs[box][::step] > 0) * pixel_mm, noise_hu, grain_pixels * pixel_mm)


def _noise(hu: Field) -> tuple[float, float]:
    """Differences between far pixels give the noise, and those between neighbours its correlation."""
    smooth = ndimage.gaussian_filter(hu, 2, axes=AXIAL)
    spread = ndimage.maximum_filter(smooth, 9, axes=AXIAL) - ndimage.minimum_filter(smooth, 9, axes=AXIAL)
    soft = np.zeros(hu.shape, np.bool_)
    inner = np.s_[:, _FAR_PIXELS:-_FAR_PIXELS, _FAR_PIXELS:-_FAR_PIXELS]  # rolling wraps around at the edges
    soft[inner] = ((smooth > -150) & (smooth < 300))[inner]
    if not soft.any():
        return 0.0, 0.0
    even = soft & (spread <= np.percentile(spread[soft], 30))
    near, far = (
        np.mean([np.mean((np.roll(hu, lag // 2, axis) - np.roll(hu, -lag // 2, axis))[even] ** 2) for axis in AXIAL])
        for lag in (1, _FAR_PIXELS)
    )
    correlations = [_neighbour_correlation(grain) for grain in _GRAINS_PIXELS]
    return float(np.sqrt(far / 2)), float(np.interp(1 - near / max(far, 1e-6), correlations, _GRAINS_PIXELS))


def _neighbour_correlation(grain_pixels: float) -> float:
    taps = np.exp(-0.5 * (np.arange(-8, 9) / grain_pixels) ** 2)
    return float(taps[1:] @ taps[:-1] / (taps @ taps))


def _blur_pixels(hu: Field, lung: NDArray[np.bool_]) -> float:
    """From the share of the step from lung to wall that one pixel takes. The steepest edges are the square ones."""
    z, y, x = np.nonzero(np.diff(lung, axis=2))
    columns = np.clip(x[:, None] + np.arange(1 - _FAR_PIXELS, _FAR_PIXELS + 1), 0, hu.shape[2] - 1)
    profiles = hu[z[:, None], y[:, None], columns]
    steps = np.abs(profiles[:, -1] - profiles[:, 0])
    plain = (steps > 600) & (profiles.max(axis=1) < 200)  # not onto a rib
    if not plain.any():
        return 1.0
    share = np.percentile(np.abs(np.diff(profiles[plain])).max(axis=1) / steps[plain], 80)
    return float(0.5 / special.ndtri((1 + np.clip(share, 0.15, 0.95)) / 2))


def thick_slices(ct: Volume[np.int16], slice_mm: float) -> Volume[np.int16]:
    """Average the slices into thicker ones. The thickness need not be a multiple of the scan's."""
    weights, grid = _slabs(ct.grid, slice_mm)
    return Volume(as_hu(_averaged(ct.voxels, weights)), grid)


def thick_lungs(lungs: Volume[np.uint8], slice_mm: float) -> NDArray[np.uint8]:
    """The mask on the grid that `thick_slices` gives: the side that fills more than half of each voxel."""
    weights, _ = _slabs(lungs.grid, slice_mm)
    right, left = (_averaged(lungs.voxels == side, weights) > 0.5 for side in (RIGHT, LEFT))
    return np.asarray(right * np.uint8(RIGHT) + left * np.uint8(LEFT), np.uint8)


def _slabs(grid: Grid, slice_mm: float) -> tuple[Field, Grid]:
    """The share of each new slice that each old one gives, and the new grid."""
    (depth, height, width), (old_mm, y_mm, x_mm), (z, y, x) = grid.shape, grid.spacing_mm, grid.origin_mm
    if slice_mm < old_mm:
        raise ValueError(f"Slices of {old_mm:g} mm cannot be averaged into thinner ones of {slice_mm:g} mm")
    old, new = np.arange(depth) * old_mm, np.arange(int(depth * old_mm / slice_mm + 1e-6))[:, None] * slice_mm
    weights = np.clip(np.minimum(old + old_mm, new + slice_mm) - np.maximum(old, new), 0, None) / slice_mm
    origin_mm = (z + (slice_mm - old_mm) / 2, y, x)
    return weights.astype(np.float32), Grid((len(new), height, width), (slice_mm, y_mm, x_mm), origin_mm)


def _averaged(voxels: NDArray[np.int16] | NDArray[np.bool_], weights: Field) -> Field:
    return np.stack([np.tensordot(row[row > 0], voxels[row > 0], 1) for row in weights])


def sharp_kernel(ct: Volume[np.int16], rng: np.random.Generator, noise_hu: float = 35.0) -> Volume[np.int16]:
    """Like a lung kernel: edges overshoot, the scan's own noise grows, and `noise_hu` of fine noise is added."""
    hu = 2 * ct.voxels.astype(np.float32) - _blurred(ct, 1.0)
    return replace(ct, voxels=as_hu(hu + noise_hu * rng.standard_normal(hu.shape, np.float32)))


def soft_kernel(ct: Volume[np.int16], blur_mm: float = 0.8) -> Volume[np.int16]:
    """Like a soft-tissue kernel: each slice is blurred."""
    return replace(ct, voxels=as_hu(_blurred(ct, blur_mm)))


def _blurred(ct: Volume[np.int16], blur_mm: float) -> Field:
    sigmas = np.divide(blur_mm, ct.grid.spacing_mm[1:])
    return np.asarray(ndimage.gaussian_filter(ct.voxels, sigmas, output=np.float32, axes=AXIAL, truncate=3))


def as_hu(hu: Field) -> NDArray[np.int16]:
    return np.asarray(np.clip(hu.round(), AIR_HU, TOP_HU), np.int16)
