import numpy as np
from scipy import ndimage

from tbdask.anatomy.rays import sample


def test_samples_match_scipy_inside_and_beyond_the_array():
    rng = np.random.default_rng(0)
    values, points = rng.normal(size=(5, 8, 11)).astype(np.float32)[..., 1:], rng.uniform(-3, 12, (20, 30, 3))
    expected = ndimage.map_coordinates(values, points.transpose(2, 0, 1), order=1, mode="nearest")
    np.testing.assert_allclose(sample(values, points), expected, atol=1e-6)
