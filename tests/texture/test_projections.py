import numpy as np
import pytest

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.texture.projections import NAMES, projection_features


def named(hu, lungs, side):
    return dict(zip(NAMES, projection_features(hu, lungs, side), strict=True))


@pytest.fixture
def chest():
    """Ragged lungs in boxes of 9 × 12 × 6 voxels."""
    rng = np.random.default_rng(0)
    lungs = np.zeros((11, 14, 16), np.uint8)
    for side, start in (LEFT, 1), (RIGHT, 9):
        lungs[1:10, 1:13, start : start + 6] = side * (rng.random((9, 12, 6)) < 0.6)
    return rng.integers(-1024, 1000, lungs.shape, np.int16), lungs


@pytest.mark.parametrize(
    ("axis", "view", "cell"),
    [(0, "axial", "back_outer"), (1, "coronal", "lower_outer"), (2, "sagittal", "lower_front")],
)
def test_values_are_those_of_masked_arrays(chest, axis, view, cell):
    hu, lungs = chest
    found, lung = named(hu, lungs, RIGHT), np.ma.array(hu, mask=lungs != RIGHT)[1:10, 1:13, 9:15]
    lengths = lung.count(axis)
    corner = np.s_[: len(lengths) // 3, -lengths.shape[1] // 3 :]
    for kind, image in {"mean": lung.mean(axis), "max": lung.max(axis), "sd": lung.std(axis)}.items():
        by_voxel = np.repeat(image.filled(0).ravel(), lengths.ravel())
        assert found[f"{view}_{kind}_p90"] == pytest.approx(np.percentile(by_voxel, 90, method="inverted_cdf"))
        assert found[f"{view}_{kind}_{cell}"] == pytest.approx(np.ma.average(image[corner], weights=lengths[corner]))


def test_mirroring_a_scan_exchanges_its_lungs(chest):
    hu, lungs = chest
    mirrored = hu[..., ::-1], np.array([0, LEFT, RIGHT], np.uint8)[lungs[..., ::-1]]
    assert named(*mirrored, LEFT) == named(hu, lungs, RIGHT) != named(hu, lungs, LEFT) == named(*mirrored, RIGHT)


def test_a_lesion_shows_in_its_own_cells(chest):
    hu, lungs = np.full_like(chest[0], -800), chest[1]
    hu[7:10, 1:5, 1:3] = 3000
    raised = {
        name for name, value in named(hu, lungs, LEFT).items() if "max" in name and "_p" not in name and value > -800
    }
    assert raised == {"axial_max_back_outer", "coronal_max_upper_outer", "sagittal_max_upper_back"}


@pytest.mark.parametrize("voxels", [[0], [0, -1]])
def test_scraps_of_lung_give_their_own_density_everywhere(chest, voxels):
    hu, lungs = np.full_like(chest[0], -700), np.zeros_like(chest[1])
    lungs.flat[voxels] = LEFT
    assert named(hu, lungs, LEFT) == {name: 0 if "_sd_" in name else -700 for name in NAMES}
