"""Separable filters. Only `smooth` pads: for the others, a caller brings the margin that a filter needs."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.simd import WIDTH, load, multiply_add, repeat, store
from tbdask.arrays import Floats, Mask
from tbdask.compiled import exact_kernel, inlined, kernel

RUN = 4 * WIDTH
NEXT = np.intp(1)  # the stride along x. Numba would compile a kernel once more for a literal 1

Starts = tuple[int, int, int, int]


@functools.cache
def gaussian_taps(sigma: float, radius: int, *, derivative: bool = False) -> Floats:
    offsets = np.arange(-radius, radius + 1)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2)
    taps /= taps.sum()
    return np.asarray(taps * offsets / sigma**2 if derivative else taps, np.float32)


def blur(channels: Floats, sigma: float, radius: int, margin: int) -> Floats:
    """Each channel through a Gaussian cut at `radius`, without `margin` voxels on every side."""
    return _filter(np.ascontiguousarray(channels), [[gaussian_taps(sigma, radius)] * 3] * len(channels), margin)


def smooth(voxels: NDArray[Any], sigma: float) -> Floats:
    """A whole volume through a Gaussian, its edge voxels continuing outwards."""
    radius = math.ceil(2.5 * sigma)
    return np.asarray(
        blur(np.pad(voxels, radius, "edge").astype(np.float32, copy=False)[None], sigma, radius, radius)[0]
    )


def local_mean(values: NDArray[Any], where: Mask, sigma: float, otherwise: float) -> Floats:
    """A Gaussian mean of the values in a mask alone. It fades to `otherwise` where the mask is out of reach."""
    trace = np.float32(1e-3)
    return (smooth(values * where, sigma) + trace * otherwise) / (smooth(where, sigma) + trace)


def ramp(values: NDArray[Any], zero: float, one: float) -> Floats:
    """A soft threshold: 0 at one value and beyond, and 1 at the other."""
    return np.asarray(((values.astype(np.float32, copy=False) - zero) / (one - zero)).clip(0, 1), np.float32)


def filter_bank(volume: Floats, filters: Sequence[Sequence[Floats]], margin: int) -> Floats:
    """A channel per filter, without `margin` voxels on every side. A filter is an odd number of taps for each axis."""
    return _filter([np.ascontiguousarray(volume)] * len(filters), filters, margin)


def _filter(volumes: Sequence[Floats] | Floats, filters: Sequence[Sequence[Floats]], margin: int) -> Floats:
    channels = np.empty((len(filters), *(length - 2 * margin for length in volumes[0].shape)), np.float32)
    for volume, (along_z, along_y, along_x), channel in zip(volumes, filters, channels, strict=True):
        _correlate(volume, along_z, along_y, along_x, margin, channel)
    return channels


@kernel
def _correlate(volume: Floats, along_z: Floats, along_y: Floats, along_x: Floats, margin: int, out: Floats) -> None:
    """Works on one flattened plane at a time: every loop is long, and its data stay in the cache."""
    _, height, width = volume.shape
    skip_z, skip_y, skip_x = margin - len(along_z) // 2, margin - len(along_y) // 2, margin - len(along_x) // 2
    assert min(skip_z, skip_y, skip_x) >= 0, "the margin is narrower than the filter"
    after_z = np.empty((height - 2 * skip_y) * width, np.float32)
    after_y = np.empty(out.shape[1] * width, np.float32)
    after_x = np.empty(len(after_y) - 2 * margin, np.float32)
    voxels = volume.ravel()
    for k in range(len(out)):
        weighted_sum(voxels[((k + skip_z) * height + skip_y) * width :], height * width, along_z, after_z)
        weighted_sum(after_z, width, along_y, after_y)
        weighted_sum(after_y[skip_x:], NEXT, along_x, after_x)
        for j in range(out.shape[1]):
            copy(after_x, j * width, out, (k * out.shape[1] + j) * out.shape[2], out.shape[2])


@inlined
def copy(source: Floats, start: int, out: Floats, to: int, length: int) -> None:
    """For short rows, which a plain loop would mostly copy one value at a time."""
    if length < WIDTH:
        for i in range(length):
            out.flat[to + i] = source[start + i]
        return
    for i in range(0, length, WIDTH):
        at = min(i, length - WIDTH)
        store(out, to + at, load(source, start + at))


@exact_kernel
def weighted_sum(source: Floats, stride: int | np.intp, taps: Floats, out: Floats) -> None:
    """out[i] = Σ taps[t] · source[i + t · stride]"""
    if len(out) < RUN:
        for i in range(len(out)):
            out[i] = 0
            for t in range(len(taps)):
                out[i] += taps[t] * source[i + t * stride]
        return
    for i in range(0, len(out), RUN):
        at = min(i, len(out) - RUN)  # the last run overlaps the one before
        weighted_run(source, (at, at + WIDTH, at + 2 * WIDTH, at + 3 * WIDTH), stride, taps, out, at)


@inlined
def weighted_run(source: Floats, starts: Starts, stride: int | np.intp, taps: Floats, out: Floats, to: int) -> None:
    """`RUN` values of a `weighted_sum`, from four vectors that may lie anywhere. Four sums keep a processor busy."""
    a = b = c = d = repeat(0)
    for t in range(len(taps)):
        tap, step = repeat(taps[t]), int(t * stride)
        a = multiply_add(tap, load(source, starts[0] + step), a)
        b = multiply_add(tap, load(source, starts[1] + step), b)
        c = multiply_add(tap, load(source, starts[2] + step), c)
        d = multiply_add(tap, load(source, starts[3] + step), d)
    store(out, to, a)
    store(out, to + WIDTH, b)
    store(out, to + 2 * WIDTH, c)
    store(out, to + 3 * WIDTH, d)
