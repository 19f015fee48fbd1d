from typing import get_args

import mahotas
import numpy as np
import pytest
from skimage.feature import local_binary_pattern

from tbdask.texture.slices import FAMILIES, View, grey_levels, slice_features

COLUMNS = [name for names in FAMILIES.values() for name in names]
VIEWS = get_args(View)


@pytest.fixture(scope="module")
def slab():
    """No lung, the right, both and touching, none again, and one pixel of the left in a corner."""
    rng = np.random.default_rng(0)
    hu = rng.integers(-1000, 600, size=(5, 31, 47), dtype=np.int16)
    lungs = np.zeros(hu.shape, np.uint8)
    lungs[1:3, 4:25, 22:] = rng.random((2, 21, 25)) < 0.8
    lungs[2, :18, 3:22] = lungs[4, -1, 0] = 2
    return hu, lungs


def test_grey_levels_are_equal_bins_of_the_window():
    hu = np.arange(-32768, 32768).astype(np.int16).reshape(4, 8, -1)
    levels = grey_levels(hu)
    assert levels.dtype == np.uint8
    np.testing.assert_array_equal(levels, np.digitize(hu, np.linspace(-1024, 400, 257)[1:-1]))


def test_columns_are_unique_and_name_their_family():
    assert {family: len(names) for family, names in FAMILIES.items()} == {"lbp": 54, "haralick": 13, "histogram": 32}
    assert len(set(COLUMNS)) == len(COLUMNS)
    assert all(name.startswith(f"{family}_") for family, names in FAMILIES.items() for name in names)


@pytest.mark.parametrize(
    ("view", "slices", "sides"),
    [("whole", [0, 1, 2, 3, 4], [0] * 5), ("lungs", [1, 2, 4], [0] * 3), ("each-lung", [1, 2, 2, 4], [1, 1, 2, 2])],
)
def test_rows_of_each_view(slab, view, slices, sides):
    rows = slice_features(*slab, view)
    assert (rows.slices.tolist(), rows.sides.tolist()) == (slices, sides)
    assert rows.values.dtype == np.float32
    assert np.isfinite(rows.values).all()


@pytest.mark.parametrize("view", VIEWS)
def test_values_match_the_libraries(slab, view):
    hu, lungs = (array[2:3] for array in slab)
    levels = grey_levels(hu[0])
    regions = {"whole": [lungs[0] >= 0], "lungs": [lungs[0] > 0], "each-lung": [lungs[0] == 1, lungs[0] == 2]}[view]
    rows = slice_features(hu, lungs, view)
    for region, pixels, values in zip(regions, rows.pixels, rows.values, strict=True):
        codes = {r: local_binary_pattern(levels, 8 * r, r, "uniform")[region] for r in (1, 2, 3)}
        expected = [
            *(np.mean(codes[r] == code) for r in codes for code in range(8 * r + 2)),
            *mahotas.features.haralick(levels * region, ignore_zeros=True, use_x_minus_y_variance=True).mean(axis=0),
            *np.histogram(hu[0][region].clip(max=400), 32, (-1024, 400))[0] / region.sum(),
        ]
        assert pixels == region.sum()
        np.testing.assert_allclose(values, expected, rtol=1e-6)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_cut_into_slabs_changes_nothing(slab, view, depth):
    parts = []
    for first in range(0, 5, depth):
        rows = slice_features(*(array[first : first + depth] for array in slab), view)
        parts.append(rows._replace(slices=rows.slices + first))
    for pieces, whole in zip(zip(*parts, strict=True), slice_features(*slab, view), strict=True):
        np.testing.assert_array_equal(np.concatenate(pieces), whole, strict=True)


def test_a_slab_without_lung_gives_no_rows(slab):
    hu, lungs = slab
    assert slice_features(hu[:1], lungs[:1], "each-lung").values.shape == (0, len(COLUMNS))


def test_an_unknown_view_and_a_mask_of_another_shape_are_refused(slab):
    hu, lungs = slab
    with pytest.raises(ValueError, match="'lung'"):
        slice_features(hu, lungs, "lung")
    with pytest.raises(ValueError, match=r"\(5, 30, 47\)"):
        slice_features(hu, lungs[:, 1:], "lungs")
