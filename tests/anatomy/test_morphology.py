import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.morphology import AXIAL, close, dilate, distance_mm, each_piece, erode, holes, sections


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


@pytest.mark.parametrize("shape", [(1, 2, 3), (2, 3, 1), (3, 1, 2)])
def test_dilation_of_thin_and_strided_arrays_matches_scipy(field, shape):
    part = field[::2, ::-1, ::3][tuple(map(slice, shape))]
    np.testing.assert_array_equal(dilate(part), ndimage.maximum_filter(part, 3))


@pytest.mark.parametrize("limit_mm", [4.0, np.inf])
@pytest.mark.parametrize("share", [0.0002, 0.05, 0.9])
def test_distances_match_scipy_up_to_the_limit(field, share, limit_mm):
    mask, spacing_mm = field < np.quantile(field, share), (2.5, 0.7, 1.1)
    expected = ndimage.distance_transform_edt(~mask, spacing_mm).clip(max=limit_mm)
    np.testing.assert_allclose(distance_mm(mask, spacing_mm, limit_mm), expected, rtol=1e-6)


def test_an_empty_mask_is_infinitely_far_and_has_no_pieces():
    empty = np.zeros((2, 3, 4), bool)
    assert np.isinf(distance_mm(empty, (1, 1, 1))).all()
    assert not list(each_piece(empty))


@pytest.mark.parametrize("margin", [0, 3])
def test_each_piece_matches_scipy(field, margin):
    mask = np.pad(field > 0.2, ((0, 0), (6, 1), (0, 7)))
    labels, _ = ndimage.label(mask)
    expected = []
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        box = tuple(slice(max(0, span.start - margin), span.stop + margin) for span in box)
        if np.count_nonzero(labels == label) >= 4:
            expected.append((box, (labels[box] == label).tolist()))
    assert len(expected) > 5
    assert [(box, piece.tolist()) for box, piece in each_piece(mask, margin, least=4)] == expected
