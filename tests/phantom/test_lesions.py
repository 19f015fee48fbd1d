import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.phantom import Lesion, implant_lesions, simulate_chest

GRID = Grid((40, 70, 110), (2.0, 1.25, 1.5), (-40.0, 17.0, -80.0))
KINDS = ["consolidation", "cavity", "nodules", "calcification", "effusion"]


def implant(*lesions):
    """Into a host that is no phantom: two blocks of even lung."""
    lungs = np.zeros(GRID.shape, np.uint8)
    lungs[3:37, 4:66, 58:106], lungs[5:37, 6:66, 3:50] = RIGHT, LEFT
    host = Volume(np.where(lungs, -850, 40).astype(np.int16), GRID)
    return lungs, *implant_lesions(host, lungs, lesions, np.random.default_rng(5))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", [RIGHT, LEFT])
def test_the_truth_says_where_the_image_changed(kind, side):
    lungs, ct, labels, (truth,) = implant(Lesion(kind, side))
    changed = (lungs > 0) & (np.abs(ct.voxels + 850) > 400)
    seen = ndimage.binary_fill_holes(changed)
    assert set(lungs[seen]) == set(lungs[labels == truth.label]) == {side}
    assert truth.volume_ml == pytest.approx(seen.sum() * GRID.voxel_ml, rel=0.25 if kind in KINDS[2:4] else 0.05)
    x, y, z, _ = GRID.affine @ [*ndimage.center_of_mass(seen)[::-1], 1]
    assert truth.centre_mm == pytest.approx((z, y, x), abs=1)


def test_a_cavity_has_the_size_asked_for_and_air_in_a_closed_wall():
    _, ct, _, (truth,) = implant(Lesion("cavity", LEFT, size_mm=30))
    wall = ct.voxels > -480
    wall &= ndimage.label(wall)[0] > 1  # the first piece is the body
    air = ndimage.binary_fill_holes(wall) & ~wall
    assert truth.volume_ml == pytest.approx(np.pi / 6 * 3**3, rel=0.15)
    assert truth.air_ml == pytest.approx(air.sum() * GRID.voxel_ml, rel=0.1)


def test_each_kind_looks_like_itself_and_none_overlaps_another():
    _, ct, labels, truths = implant(*(Lesion(kind, RIGHT) for kind in KINDS))
    masks = {truth.kind: labels == truth.label for truth in truths}
    assert [truth.volume_ml for truth in truths] == [mask.sum() * GRID.voxel_ml for mask in masks.values()]
    assert abs(np.median(ct.voxels[masks["consolidation"]]) - 35) < 30
    assert ct.voxels[masks["calcification"]].max() > 700
    assert ndimage.label(masks["nodules"])[1] > 10
    assert masks["effusion"][:, 4].any()
    assert not masks["effusion"][:, 35:].any()


def test_lesions_change_nothing_else_in_a_chest():
    healthy, ill = simulate_chest(2, scale=0.4), simulate_chest(2, scale=0.4, lesions=[Lesion("cavity", LEFT)])
    far = ndimage.distance_transform_edt(ill.lesion_labels == 0) > 4
    np.testing.assert_array_equal(ill.ct.voxels[far], healthy.ct.voxels[far])
    np.testing.assert_array_equal(ill.lungs, healthy.lungs)
    assert (ill.ct.voxels != healthy.ct.voxels).any()


def test_a_lesion_needs_a_lung():
    host = Volume(np.zeros(GRID.shape, np.int16), GRID)
    with pytest.raises(ValueError, match="left lung has no room"):
        implant_lesions(host, np.ones(GRID.shape, np.uint8), [Lesion("cavity", LEFT)], np.random.default_rng(0))
