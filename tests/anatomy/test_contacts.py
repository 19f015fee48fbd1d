import cc3d
import numpy as np
import pytest

from tbdask.anatomy.contacts import touching


@pytest.mark.parametrize("regions", [2, 30, 20_000])
def test_matches_cc3d(regions):
    rng = np.random.default_rng(regions)
    labels = rng.integers(0, regions + 1, (17, 22, 19), np.uint32).repeat(2, axis=1)
    labels[rng.random(labels.shape) < 0.3] = 0
    assert list(map(tuple, touching(labels))) == sorted(cc3d.region_graph(labels, connectivity=6))


def test_a_shared_edge_or_corner_is_no_contact():
    labels = np.zeros((2, 2, 2), np.uint16)
    labels[0, 0, 0], labels[0, 1, 1], labels[1, 1, 0] = 1, 2, 3
    assert touching(labels).shape == (0, 2)
