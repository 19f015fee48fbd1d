import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.box import Box
from tbdask.texture.regional import VECTORS, regional_texture
from tests.texture import definitions

MEDIAN_ERROR, WORST_PERCENT_ERROR = 0.005, 0.05


def lung_like(shape, seed):
    """Streaks and blobs of several sizes on a dark ground, with noise."""
    rng = np.random.default_rng(seed)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in ((4, 1, 1.5), (1.5, 2, 5), 6, 0.8)]
    streaks, sheets, blobs, noise = (field / field.std() for field in fields)
    return (-850 + 300 * np.maximum(streaks - 1, 0) + 60 * sheets + 90 * blobs + 20 * noise).astype(np.float32)


def cubes(shape, margin):
    regions = np.zeros(shape, np.uint16)
    for number, cube in enumerate(Box.whole(shape).grown(-margin).split((17, 17, 17)), start=1):
        regions[cube.slices] = number
    return regions


def assert_within_allowed_error(actual, expected):
    for name in VECTORS:
        median, worst = np.percentile(abs(actual[name] / expected[name] - 1), [50, 99])
        assert median < MEDIAN_ERROR, name
        assert worst < WORST_PERCENT_ERROR, name


@pytest.fixture(scope="module")
def volume():
    shape = (108, 96, 125)
    return lung_like(shape, seed=0), cubes(shape, margin=32)


def test_features_match_their_definitions(volume):
    assert_within_allowed_error(regional_texture(*volume), definitions.per_region(*volume))


@pytest.mark.parametrize("chunk_mm", [32, 45])
def test_chunk_size_changes_less_than_the_allowed_error(volume, chunk_mm):
    chunked, whole = regional_texture(*volume, chunk_mm), regional_texture(*volume, 192)
    assert_within_allowed_error(chunked, whole)
    assert not np.array_equal(chunked["riesz_mean"], whole["riesz_mean"]), "the volume was not cut into chunks"


@pytest.mark.parametrize("plane", [(1, 2), (0, 1)])
def test_rotating_a_tapered_volume_by_30_degrees_changes_under_2_percent(plane):
    shape = (128, 128, 128)
    radius = np.linalg.norm(np.indices(shape) - 63.5, axis=0)
    hu = (lung_like(shape, seed=1) + 850) * np.cos(np.pi / 2 * np.clip((radius - 44) / 18, 0, 1)) ** 2 - 850
    regions = cubes(shape, margin=39)
    before = regional_texture(hu.astype(np.float32), regions)
    after = regional_texture(
        ndimage.rotate(hu, 30, plane, reshape=False, order=3, cval=-850, output=np.float32),
        ndimage.rotate(regions, 30, plane, reshape=False, order=0),
    )
    for name in VECTORS:
        assert np.median(abs(after[name] / before[name] - 1)) < 0.02, name
        assert np.median(abs(np.roll(after[name], 1, axis=0) / before[name] - 1)) > 0.04, "the regions are too alike"


def test_a_flat_volume_has_no_texture():
    regions = cubes((80, 81, 90), margin=32)
    for values in regional_texture(np.full(regions.shape, -800, np.float32), regions).values():
        np.testing.assert_allclose(values, 0, atol=0.01)


@pytest.mark.parametrize(
    ("regions", "message"), [(cubes((80,) * 3, 20), "from every face"), (cubes((80,) * 3, 32) * 2, "every number")]
)
def test_unusable_regions_are_refused(regions, message):
    with pytest.raises(ValueError, match=message):
        regional_texture(np.zeros(regions.shape, np.float32), regions)
