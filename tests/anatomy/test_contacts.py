import cc3d
import numpy as np
import pytest

from tbdask.anatomy.contacts import region_extents, touching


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


def test_extents_match_cc3d():
    labels = np.random.default_rng(0).integers(0, 40, (5, 6, 4), np.uint16).repeat(3, axis=2)
    labels = np.unique(np.pad(labels, (2, 0)), return_inverse=True)[1].astype(np.uint16)
    extents, expected = region_extents(labels), cc3d.statistics(labels)
    assert extents.sizes.tolist() == expected["voxel_counts"][1:].tolist()
    np.testing.assert_allclose(extents.centres, expected["centroids"][1:])
    assert [tuple(map(slice, *box, strict=True)) for box in extents.boxes] == expected["bounding_boxes"][1:]
