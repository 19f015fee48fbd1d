"""Third-order Riesz wavelets in four Simoncelli bands, aligned with the local structure: 40 values a voxel.

The template (a, b, c) of a band with profile B has the spectrum B(|ω|) · ωa·ωb·ωc / |ω|³. So, but for their sign, a
band's ten responses are the third derivatives of one field, here called its potential, with the spectrum B(|ω|) / |ω|³.
One inverse FFT gives the potential, and short separable filters give its derivatives.

The finest band is local: a chunk computes it from its own voxels and a halo. The others reach too far for that. Their
potentials are computed once per scan, over the whole box, on grids of 2 to 4 mm.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from tbdask.anatomy.box import Box
from tbdask.anatomy.filters import filter_bank, gaussian_taps
from tbdask.anatomy.grid import Shape
from tbdask.arrays import Floats
from tbdask.compiled import kernel
from tbdask.texture.batches import Batches
from tbdask.texture.reduced import Bridge, Patch, Reduced
from tbdask.texture.steering import local_frames, steer

BANDS = 4
TEMPLATES = tuple(itertools.combinations_with_replacement(range(3), 3))
FEATURES = BANDS * len(TEMPLATES)
HALO = 12

Spectrum = NDArray[np.complex64]

_ORDERS = np.array([[template.count(axis) for axis in range(3)] for template in TEMPLATES])
_FINE_RADIUS, _FRAME_RADIUS = 7, 3
# Per coarse band: its grid's step in mm, and its filters' radius. The more room a grid leaves, the shorter they are.
_GRIDS = {1: (2, 6), 2: (3, 4), 3: (4, 3)}
_SEAM = 8


def simoncelli(radius: NDArray[Any]) -> NDArray[Any]:
    """The finest band's profile, for a frequency given as a share of Nyquist. Band n takes `radius` times 2ⁿ."""
    return np.where((radius > 0.25) & (radius < 1), np.cos(np.pi / 2 * np.log2(2 * radius.clip(0.25, 1))), 0)


def potential(spectrum: Spectrum, shape: Shape, spacing_mm: Sequence[float], band: int) -> Floats:
    """A band's potential from the real FFT of a periodic volume."""
    cycles = fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2])
    z, y, x = (np.square(2 * axis / step, dtype=np.float32) for axis, step in zip(cycles, spacing_mm, strict=True))
    filtered = np.empty_like(spectrum)
    for k in range(shape[0] // 2 + 1):  # plane by plane to stay in the cache; the planes k and −k are filtered alike
        radius = np.sqrt(z[k] + y[:, np.newaxis] + x + 1e-12)
        gain = simoncelli(radius * 2**band) / (np.pi**3 * radius * radius * radius)
        filtered[k], filtered[-k] = spectrum[k] * gain, spectrum[-k] * gain
    return np.asarray(fft.irfftn(filtered, shape, overwrite_x=True))


def fine_potential(hu: Floats) -> Floats:
    """The finest band's potential. What is derived from it holds at `HALO` voxels or more from the faces."""
    z, y, x = hu.shape
    return potential(fft.rfftn(_seamless(hu)), (z, y, x), (1, 1, 1), band=0)


def _seamless(hu: Floats) -> Floats:
    """Opposite faces eased towards each other. The FFT joins them, and a step there would ring far into the block."""
    eased = hu.copy()
    for axis in range(3):
        planes = np.moveaxis(eased, axis, 0)
        for depth in range(_SEAM):
            pull = (planes[-1 - depth] - planes[depth]) * ((1 - math.sin(math.pi / 2 * (depth + 0.5) / _SEAM)) / 2)
            planes[depth] += pull
            planes[-1 - depth] -= pull
    return eased


def plane_spectra(hu: Floats) -> Spectrum:
    """The frequencies of each axial plane that the coarse bands use."""
    _, height, width = hu.shape
    spectra = []
    for plane in hu:
        rows = fft.rfft(plane, norm="forward")[:, : _reduced(width, 1) // 2 + 1]
        spectra.append(fft.fft(rows, axis=0, norm="forward")[_lowest(_reduced(height, 1))])
    return np.stack(spectra)


def coarse_bands(spectra: Sequence[Spectrum], shape: Shape) -> list[Reduced]:
    """Every band but the finest, from the `plane_spectra` of the slabs that make up a periodic box."""
    spectrum = fft.fft(np.concatenate(spectra), axis=0, norm="forward", overwrite_x=True)
    bands = []
    for band, (_, radius) in _GRIDS.items():
        z, y, x = (_reduced(length, band) for length in shape)
        spectrum = spectrum[_lowest(z)][:, _lowest(y), : x // 2 + 1]
        values = potential(spectrum * (z * y * x), (z, y, x), np.divide(shape, (z, y, x)).tolist(), band)
        values = np.pad(values, radius, "wrap")
        bridge = Bridge([_derivative_matrices(length, band) for length in shape])
        bands.append(Reduced(Patch(Box.whole(values.shape), values[np.newaxis]), bridge))
    return bands


def moments(fine: Floats, block: Box, coarse: Sequence[Reduced], batches: Batches) -> Iterator[Floats]:
    """Of each band's ten features in a tile. `fine` is the finest band's potential on `block`."""
    tensor = fine_responses(fine[batches.tile.grown(_FRAME_RADIUS + _FINE_RADIUS).within(block)])
    frames = _frames(tensor, batches)
    yield batches.moments(steer, len(TEMPLATES), batches.gather(tensor), frames)
    for band in coarse:
        yield batches.moments(steer, len(TEMPLATES), band.expand_into(batches, _ORDERS), frames)


def fine_responses(potential: Floats) -> Floats:
    """The ten templates of the finest band, without the voxels at the potential's faces that the filters use up."""
    taps = _central_derivatives()
    return filter_bank(potential, [[taps[order] for order in orders] for orders in _ORDERS], _FINE_RADIUS)


def _frames(tensor: Floats, batches: Batches) -> Floats:
    products = np.empty((6, *tensor.shape[1:]), np.float32)
    _first_order_products(tensor.reshape(10, -1), products.reshape(6, -1))
    frames = batches.empty(9)
    local_frames(batches.blur(products, gaussian_taps(1, _FRAME_RADIUS)), frames)
    return frames


@kernel
def _first_order_products(t: Floats, out: Floats) -> None:
    """The first-order Riesz responses are the traces of the third-order tensor."""
    for i in range(t.shape[1]):
        x, y, z = t[0, i] + t[3, i] + t[5, i], t[1, i] + t[6, i] + t[8, i], t[2, i] + t[7, i] + t[9, i]
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i], out[5, i] = x * x, x * y, x * z, y * y, y * z, z * z


def _reduced(length: int, band: int) -> int:
    """A fast FFT size that holds every frequency of a band."""
    return int(fft.next_fast_len(math.ceil(length / _GRIDS[band][0]), real=True))


def _lowest(count: int) -> NDArray[np.intp]:
    """Where a longer FFT keeps the frequencies of one of length `count`."""
    return np.asarray(fft.ifftshift(np.arange(count) - count // 2))


@functools.cache
def _central_derivatives() -> list[Floats]:
    taps = _fitted_derivatives(np.arange(-_FINE_RADIUS, _FINE_RADIUS + 1), np.zeros(1), 1)[:, 0]
    return [np.ones(1, np.float32), *taps[1:].astype(np.float32)]


def _derivative_matrices(length: int, band: int) -> Floats:
    """[order, voxel, padded reduced voxel]: derivatives per millimetre, at every voxel of the 1 mm grid."""
    reduced, (_, radius) = _reduced(length, band), _GRIDS[band]
    before, fractions = np.divmod(np.arange(length) * reduced / length, 1)
    offsets = np.arange(1 - radius, radius + 1)
    columns = before.astype(int)[:, np.newaxis] + offsets + radius
    matrices = np.zeros((4, length, reduced + 2 * radius), np.float32)
    for order, taps in enumerate(_fitted_derivatives(offsets, fractions, length / reduced / 2**band)):
        np.put_along_axis(matrices[order], columns, taps * (reduced / length) ** order, axis=1)
    return matrices


def _fitted_derivatives(offsets: NDArray[Any], positions: NDArray[Any], highest: float) -> NDArray[np.float64]:
    """[order 0..3, position, offset]: least-squares taps for a derivative at each position, from samples at `offsets`.

    The fit is weighted like a potential's spectrum, which falls steeply and vanishes at `highest` times Nyquist.
    """
    shares = np.linspace(-1, 1, 65)[:, np.newaxis]
    omega, weight = np.pi * highest * shares, np.cos(np.pi / 2 * shares) ** 4
    solver = np.linalg.pinv(weight * np.exp(1j * omega * offsets))
    waves = weight * np.exp(1j * omega * positions)
    return np.stack([(solver @ ((1j * omega) ** order * waves)).real.T for order in range(4)])
