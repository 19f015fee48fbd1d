import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.filters import blur, filter_bank, gaussian_taps

VOLUME = np.random.default_rng(0).normal(size=(21, 26, 37)).astype(np.float32)


@pytest.mark.parametrize("lengths", [(1, 3, 5), (7, 9, 1), (15, 1, 11), (13, 15, 15)])
def test_any_taps_match_scipy(lengths):
    taps = [np.random.default_rng(length).normal(size=length).astype(np.float32) for length in lengths]
    expected = VOLUME.astype(float)
    for axis, row in enumerate(taps):
        expected = ndimage.correlate1d(expected, row, axis)
    np.testing.assert_allclose(filter_bank(VOLUME, [taps], 7)[0], expected[7:-7, 7:-7, 7:-7], atol=1e-3)


def test_gaussian_and_its_derivative_match_scipy():
    inner = (slice(6, -6),) * 3
    np.testing.assert_allclose(
        blur(VOLUME[None], 2, 6, 6)[0], ndimage.gaussian_filter(VOLUME, 2, radius=6)[inner], atol=1e-6
    )
    smooth, slope = gaussian_taps(1, 4), gaussian_taps(1, 4, derivative=True)
    expected = ndimage.gaussian_filter(VOLUME, 1, order=(0, 1, 0))[inner]
    np.testing.assert_allclose(filter_bank(VOLUME, [(smooth, slope, smooth)], 6)[0], expected, atol=1e-6)


def test_too_narrow_a_margin_is_refused():
    with pytest.raises(AssertionError, match="margin"):
        blur(VOLUME[None], sigma=2, radius=6, margin=5)
