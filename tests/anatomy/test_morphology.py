import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.morphology import AXIAL, close, dilate, erode, holes, sections


@pytest.fixture
def field():
    return ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(13, 22, 31)), 1)


@pytest.mark.parametrize(("axes", "size"), [((0, 1, 2), 3), (AXIAL, (1, 3, 3))])
def test_dilation_and_erosion_match_scipy(field, axes, size):
    np.testing.assert_array_equal(dilate(field, axes), ndimage.maximum_filter(field, size))
    np.testing.assert_array_equal(erode(field, axes), ndimage.minimum_filter(field, size))


@pytest.mark.parametrize("times", [0, 3])
def test_a_count_widens_the_neighbourhood(field, times):
    size = (1, 2 * times + 1, 2 * times + 1)
    np.testing.assert_array_equal(dilate(field, AXIAL, times=times), ndimage.maximum_filter(field, size))
    np.testing.assert_array_equal(erode(field, AXIAL, times=times), ndimage.minimum_filter(field, size))


def test_closing_matches_scipy_with_a_ball_in_millimetres(field):
    z, y, x = np.ogrid[-4:5, -4:5, -4:5]
    ball = (3 * z) ** 2 + (2 * y) ** 2 + (1.5 * x) ** 2 <= 5.2**2
    expected = ndimage.binary_closing(np.pad(field > 0.2, 9), ball)[9:-9, 9:-9, 9:-9]
    np.testing.assert_array_equal(close(field > 0.2, 5.2, (3, 2, 1.5)), expected)


@pytest.mark.parametrize("axis", range(3))
def test_holes_match_scipy_slice_by_slice(field, axis):
    mask = field > -0.1
    expected = np.stack([ndimage.binary_fill_holes(plane) for plane in np.moveaxis(mask, axis, 0)], axis) & ~mask
    np.testing.assert_array_equal(holes(mask, axis), expected)


def test_sections_never_join_across_slices(field):
    assert sections(field > 0).max() == sum(ndimage.label(plane)[1] for plane in field > 0)
