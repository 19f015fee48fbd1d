import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.box import Box
from tbdask.anatomy.filters import gaussian_taps
from tbdask.texture.batches import Batches, add_moments
from tbdask.texture.reduced import Bridge, Patch, Reduced

SHAPES = [(1, 1, 1), (5, 3, 15), (4, 7, 16), (6, 9, 37)]


def scattered(shape):
    """Regions with gaps in their numbers, holes in their rows and an empty plane."""
    regions = np.random.default_rng(0).choice(np.array([0, 0, 3, 4, 700], np.uint16), shape)
    regions[1:2], regions[-1, -1, -1] = 0, 4
    return regions


def assert_holds(batches, packed, regions, channels):
    def as_they_are(source, _, pieces, by_lane):
        for number, batch in enumerate(source):
            add_moments(batch, number, pieces, by_lane)

    members = [channels[:, regions == region] for region in np.unique(regions[regions > 0])]
    expected = [np.column_stack([values.sum(axis=1), (values**2).sum(axis=1)]) for values in members]
    np.testing.assert_allclose(batches.moments(as_they_are, len(channels), packed), expected, rtol=1e-4)
    assert batches.counts().tolist() == [values.shape[1] for values in members]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_blur_into_strips_matches_scipy(shape):
    regions, channels = scattered(shape), np.random.default_rng(1).random((3, *np.add(shape, 8)), np.float32)
    batches = Batches(Box.whole(shape), regions)
    expected = ndimage.gaussian_filter(channels, 1, radius=3, axes=(1, 2, 3))[:, 4:-4, 4:-4, 4:-4]
    assert_holds(batches, batches.blur(channels, gaussian_taps(1, 3)), regions, expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_expansion_into_strips_is_a_matrix_product_per_axis(shape):
    rng, tile, regions = np.random.default_rng(2), Box.at((2, 5, 1), shape), scattered(shape)
    matrices = [rng.random((2, 40, 23)) * (abs(np.arange(23) - np.arange(40)[:, None] // 2) < 3) for _ in range(3)]
    values, filters = rng.random((1, 23, 23, 23), np.float32), np.array([[0, 1, 1], [1, 0, 0], [1, 1, 0]])
    chosen = [axis[choices][:, span] for axis, choices, span in zip(matrices, filters.T, tile.slices, strict=True)]
    expected = np.einsum("cza,cyb,cxd,abd->czyx", *chosen, values[0], optimize=True)
    batches, reduced = Batches(tile, regions), Reduced(Patch(Box.whole((23, 23, 23)), values), Bridge(matrices))
    assert_holds(batches, reduced.expand_into(batches, filters), regions, expected)
