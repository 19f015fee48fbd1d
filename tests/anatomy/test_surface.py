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


@pytest.mark.parametrize("rounds", [3, 37])
def test_the_rounds_are_those_of_whole_arrays(rounds):
    rng = np.random.default_rng(0)
    gain, open_ = rng.normal(0.2, 2, (14, 9, 23)), rng.random((14, 9, 23)) < 0.8
    open_[5], open_[:, 2:6] = False, False
    member, ahead, flow, step = np.zeros(gain.shape), np.zeros(gain.shape), np.zeros((3, *gain.shape)), 12**-0.5
    linked = [
        open_ & np.roll(open_, -1, axis) & (np.indices(gain.shape)[axis] < gain.shape[axis] - 1) for axis in range(3)
    ]
    for _ in range(rounds):
        flow = linked * (flow + step * np.array([np.roll(ahead, -1, axis) - ahead for axis in range(3)]))
        flow /= np.linalg.norm(flow, axis=0).clip(1)
        divergence = sum(np.diff(flow[axis], axis=axis, prepend=0) for axis in range(3))
        new = open_ * (member + step * (gain + divergence)).clip(0, 1)
        ahead, member = 2 * new - member, new
    np.testing.assert_array_equal(best_region(gain, open_, rounds), member > 0.5)
