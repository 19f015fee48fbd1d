import numpy as np
import pytest
from scipy.special import expit

from tbdask.models.calibration import fit_sigmoid


def test_the_true_curve_is_recovered():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=20_000)
    assert fit_sigmoid(scores, rng.random(20_000) < expit(2 * scores - 1)) == pytest.approx((2, -1), abs=0.07)


@pytest.mark.parametrize("scale", [-1, 1e-6], ids=["worse than chance", "next to no difference"])
def test_useless_scores_give_the_prevalence(scale):
    positive = np.arange(200) < 50
    scores = scale * positive
    slope, offset = fit_sigmoid(scores, positive)
    assert expit(slope * np.array([-1, 1]) + offset) == pytest.approx(0.25, abs=0.02)
