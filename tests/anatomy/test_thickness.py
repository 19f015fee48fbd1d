import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid, Volume
from tbdask.anatomy.thickness import Thickened, thickening
from tbdask.phantom import thick_slices

HU = np.random.default_rng(0).integers(-1024, 3072, (20, 6, 7), np.int16)


@pytest.mark.parametrize(("own_mm", "wanted_mm"), [(0.625, 5), (1, 2), (2.5, 5), (4.9, 5), (3, 10)])
def test_weights_add_the_variance_that_thin_slices_lack(own_mm, wanted_mm):
    for resampled, share in (False, 1 / 12), (True, 1 / 12 + 1 / 6):  # of a box, and of a triangle too
        weights = thickening(own_mm, own_mm, wanted_mm, resampled)
        offsets_mm = own_mm * (np.arange(len(weights)) - len(weights) // 2)
        moments = [weights @ offsets_mm**power for power in range(3)]
        assert moments == pytest.approx([1, 0, share * (wanted_mm**2 - own_mm**2)], abs=1e-4)


def test_every_fifth_slice_is_that_of_a_thick_reconstruction():
    thick = thick_slices(Volume(HU, Grid(HU.shape, (1, 1, 1))), 5).voxels
    np.testing.assert_array_equal(Thickened(HU, 20, thickening(1, 1, 5, False))[np.s_[:,]][2::5], thick)


@pytest.mark.parametrize("own_mm", [4.9999, 5, 8])
def test_thick_scans_stay_as_they_are(own_mm):
    np.testing.assert_array_equal(Thickened(HU, 20, thickening(own_mm, 2, 5, True))[np.s_[:,]], HU)


@pytest.mark.parametrize("wanted_mm", [2, 10])
def test_blocks_equal_the_whole_and_scipy(wanted_mm):
    view = Thickened(HU, 20, thickening(1, 1, wanted_mm, True))
    whole = view[np.s_[:,]]
    np.testing.assert_allclose(whole, ndimage.convolve1d(HU, view.weights, 0, float, "nearest"), atol=0.501)
    for box in Box.whole(HU.shape).split((3, 4, 4)):
        np.testing.assert_array_equal(view[box.slices], whole[box.slices])
