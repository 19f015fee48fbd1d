import numpy as np
import pytest

from tbdask.anatomy.surface import best_region

RADIUS = 9


@pytest.mark.parametrize(("strength", "kept"), [(0.7, False), (1.5, True)])
def test_a_ball_is_kept_when_its_gain_outweighs_its_area(strength, kept):
    ball = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0) < RADIUS
    break_even = 3 / RADIUS  # area over volume
    region = best_region(np.where(ball, strength * break_even, -1), np.ones_like(ball))
    assert not region[~ball].any()
    assert region[ball].mean() == pytest.approx(float(kept), abs=0.1)


def test_a_surface_along_closed_voxels_is_free():
    slab = np.zeros((5, 20, 20), bool)
    slab[2] = True
    gain = np.full(slab.shape, -1.0)
    gain[slab] = 0.05
    assert np.array_equal(best_region(gain, slab), slab)
    assert not best_region(gain, np.ones_like(slab)).any()
