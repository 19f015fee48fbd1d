import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK
from nibabel.affines import apply_affine

from tbdask.inputs.nifti import write_nifti
from tests.inputs.images import ORIENTATIONS, chest, in_file_order, rotation


@pytest.mark.parametrize(("seed", "orientation"), list(enumerate(ORIENTATIONS)))
def test_written_file_lies_on_its_grid_in_nibabel_and_simpleitk(tmp_path, seed, orientation):
    rng = np.random.default_rng(seed)
    _, affine = in_file_order(chest().lungs, orientation)
    affine = (rotation(rng.uniform(-20, 20, 3) * rng.choice([0, 0.01, 1])) @ affine).astype(np.float32)
    voxels = rng.integers(0, 200, (5, 6, 7)).astype(
        rng.choice(["u1", "<i2", ">i2", "i4"]), order=rng.choice(["C", "F"])
    )
    path = tmp_path / rng.choice(["a.nii", "a.nii.gz"])
    write_nifti(path, voxels, affine)

    image, oracle = nibabel.load(path), SimpleITK.ReadImage(path)
    np.testing.assert_array_equal(image.dataobj, voxels)
    np.testing.assert_array_equal(image.affine, affine)
    assert (image.header["qform_code"], image.header.get_xyzt_units()[0]) == (1, "mm")
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(oracle).T, voxels)
    far_lps = oracle.TransformIndexToPhysicalPoint((500, 400, 300))
    np.testing.assert_allclose(np.multiply(far_lps, [-1, -1, 1]), apply_affine(affine, (500, 400, 300)), atol=0.05)


def test_shear_goes_in_the_sform_alone(tmp_path):
    affine = np.diag([1, 1, 2, 1.0])
    affine[1, 2] = 0.25
    write_nifti(tmp_path / "a.nii.gz", np.ones((2, 3, 4), np.uint8), affine)
    image = nibabel.load(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(image.affine, affine)
    assert image.header["qform_code"] == 0


def test_gzip_holds_neither_name_nor_time(tmp_path):
    for name in ("a.nii.gz", "b.nii.gz", "c.nii"):
        write_nifti(tmp_path / name, *in_file_order(chest().lungs))
    packed = (tmp_path / "a.nii.gz").read_bytes()
    assert packed == (tmp_path / "b.nii.gz").read_bytes()
    assert packed[4:8] == bytes(4)
    assert gzip.decompress(packed) == (tmp_path / "c.nii").read_bytes()
