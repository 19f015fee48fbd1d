import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from tbdask.models.smo import solve_path

COSTS = 2.0 ** np.arange(-10, 11, 2)


@pytest.mark.parametrize("gamma", [2**-10, 2**-4, 1, 2**10])
@pytest.mark.parametrize("threshold", [0, 1.8], ids=["balanced", "rare"])
def test_every_cost_reaches_the_optimum_of_libsvm(gamma, threshold):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(90, 5))
    signs = np.where(points[:, 0] + rng.normal(size=90) > threshold, 1.0, -1.0)
    points[1], signs[1] = points[0], -signs[0]  # one point in both classes
    gram = rbf_kernel(points, gamma=gamma).astype(np.float32)

    for cost, weights, intercept, sums in zip(COSTS, *solve_path(gram, signs, COSTS), strict=True):
        oracle = SVC(C=cost, kernel="precomputed", tol=1e-8).fit(gram, signs)
        assert sums + intercept == pytest.approx(oracle.decision_function(gram), abs=0.01 * min(cost, 1))
        assert sums == pytest.approx(gram @ weights, abs=1e-8)
        assert weights.sum() == pytest.approx(0, abs=1e-8)
        assert np.abs(weights * signs - cost / 2).max() <= cost / 2 + 1e-9
