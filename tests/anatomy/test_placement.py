import dask
import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from tbdask.anatomy.grid import Grid, SourceGrid, Volume
from tbdask.anatomy.placement import coincide, empty_in_file_order, from_source_grid, to_source_grid, upright_grid
from tests.inputs.images import ORIENTATIONS, chest, dice, in_file_order, rotation


def oblique(shape, seed):
    rng = np.random.default_rng(seed)
    affine = rotation(rng.uniform(-15, 15, 3)) @ np.diag([-0.9, 1.1, 1.7, 1])
    affine[1, 2] += 0.3
    affine[:3, 3] = rng.uniform(-200, 200, 3)
    return SourceGrid.of(shape, affine)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_labels_return_exactly_to_an_axis_aligned_file(orientation):
    voxels, affine = in_file_order(chest().lungs, orientation)
    source = SourceGrid.of(voxels.shape, affine)
    assert upright_grid(source) == chest().ct.grid
    np.testing.assert_array_equal(to_source_grid(Volume(chest().lungs, chest().ct.grid), source), voxels, strict=True)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_file_is_read_to_where_it_will_lie(orientation):
    voxels, affine = in_file_order(chest().lungs, orientation)
    source = SourceGrid.of(voxels.shape, affine)
    read = empty_in_file_order(source, np.uint8)
    read[:] = voxels
    placed = from_source_grid(read, source, chest().ct.grid).voxels
    assert np.shares_memory(placed, read)
    np.testing.assert_array_equal(placed, chest().lungs)


def test_labels_return_closely_to_an_oblique_file():
    voxels = chest().lungs.T
    source = oblique(voxels.shape, seed=0)
    returned = to_source_grid(from_source_grid(voxels, source, upright_grid(source)), source)
    assert min(dice(returned == side, voxels == side) for side in (1, 2)) > 0.98


@pytest.mark.parametrize("seed", range(5))
def test_upright_grid_just_covers_an_oblique_file(seed):
    source = oblique((9, 14, 11), seed)
    grid = upright_grid(source)
    indices = apply_affine(np.linalg.inv(grid.affine) @ source.affine, list(np.ndindex(source.shape)))
    np.testing.assert_allclose(indices.min(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(indices.max(axis=0) + 1, np.subtract(grid.shape[::-1], 0.4), atol=0.5)
    np.testing.assert_allclose(grid.spacing_mm[::-1], nibabel.affines.voxel_sizes(np.array(source.affine)))


@pytest.mark.parametrize(("degrees", "aligned"), [(0.001, True), (0.1, False)])
def test_rounding_is_not_obliquity(degrees, aligned):
    source = SourceGrid.of((512, 512, 100), rotation([0, 0, degrees]))
    assert coincide(source, upright_grid(source)) == aligned


def test_a_shift_of_half_a_voxel_is_interpolated():
    ramp = np.arange(0, 60, 10, dtype=np.int16)[:, None, None] * np.ones((6, 2, 3), np.int16)
    moved = from_source_grid(
        ramp, SourceGrid.of(ramp.shape, np.eye(4)), Grid((3, 2, 6), (1, 1, 1), (0, 0, 0.5)), order=1
    )
    assert moved.voxels[0, 0].tolist() == [5, 15, 25, 35, 45, 25]


@pytest.mark.parametrize(("order", "fill"), [(0, 0), (1, -1024)])
def test_chunks_leave_no_seams_and_stay_off_the_cluster(order, fill):
    voxels = np.random.default_rng(order).integers(-1000, 1000, (130, 126, 60), np.int16)
    source = oblique(voxels.shape, seed=1)
    grid = upright_grid(source)
    assert np.greater(grid.shape, (64, 128, 128)).all()
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("the default scheduler was used")):
        placed = from_source_grid(voxels, source, grid, order=order, fill=fill)

    matrix = np.linalg.inv(source.affine) @ grid.affine
    expected = ndimage.affine_transform(voxels, matrix, 0, grid.shape[::-1], None, order, "grid-constant", fill)
    np.testing.assert_array_equal(placed.voxels.T, expected, strict=True)
