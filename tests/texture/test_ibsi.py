"""The filters against the consensus responses of the Image Biomarker Standardisation Initiative, chapter 2."""

import nibabel
import numpy as np
import pytest
from scipy import fft, ndimage

from tbdask.texture import riesz


@pytest.fixture
def ibsi(test_data):
    return lambda name: nibabel.load(test_data / "ibsi" / f"{name}.nii.gz").get_fdata()


def assert_reproduces(actual, consensus):
    assert abs(actual - consensus).max() < 0.01 * np.ptp(consensus)


def frequencies(shape):
    axes = fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2])
    omega = 2 * np.pi * np.array(np.meshgrid(*axes, indexing="ij"))
    return omega, np.maximum(np.linalg.norm(omega, axis=0), 1e-9)


@pytest.mark.parametrize("band", range(3))
def test_simoncelli_bands(ibsi, band):
    axis = fft.ifftshift(np.linspace(-1, 1, 64))  # the consensus was reached on this grid, not on the FFT's own
    radius = np.linalg.norm(np.meshgrid(axis, axis, axis), axis=0)
    response = fft.ifftn(fft.fftn(ibsi("checkerboard")) * riesz.simoncelli(radius * 2**band)).real
    assert_reproduces(response, ibsi(f"8_a_{band + 1}"))


def test_riesz_of_the_finest_band_by_the_path_that_chunks_take(ibsi):
    """One Riesz transform along y is done here. The second, and the band, are the trace of the product's tensor."""
    pattern = np.pad(ibsi("pattern_1"), 32, "edge")
    omega, length = frequencies(pattern.shape)
    once = fft.irfftn(-1j * omega[1] / length * fft.rfftn(pattern), pattern.shape).astype(np.float32)
    tensor = dict(zip(riesz.TEMPLATES, riesz.fine_responses(riesz.fine_potential(once)), strict=True))
    twice = tensor[0, 0, 1] + tensor[1, 1, 1] + tensor[1, 2, 2]
    margin = (len(twice) - 64) // 2
    assert_reproduces(twice[(slice(margin, -margin),) * 3], ibsi("10_b_1"))


@pytest.mark.parametrize(
    ("phantom", "response", "axis", "order"), [("impulse", "9_a", 0, 1), ("sphere", "9_b_1", 1, 2)]
)
def test_riesz_of_a_laplacian_summed_over_all_bands(ibsi, phantom, response, axis, order):
    """The bands' squared profiles sum to 1, so their potentials together make a Riesz transform of any signal."""
    signal = ndimage.gaussian_laplace(ibsi(phantom), 1.5, mode="constant")
    spectrum, (omega, length) = fft.rfftn(signal), frequencies(signal.shape)
    potential = sum(
        riesz.potential(spectrum * riesz.simoncelli(length / np.pi * 2.0**band), signal.shape, (1, 1, 1), band)
        for band in range(-1, 7)
    )
    derivative = (-1j * omega[axis]) ** order * length ** (3 - order)
    assert_reproduces(fft.irfftn(derivative * fft.rfftn(potential), signal.shape), ibsi(response))
