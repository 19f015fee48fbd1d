"""A small chest with a lesion in its left lung, saved by nibabel in any form."""

from functools import cache
from itertools import permutations, product

import nibabel
import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import axcodes2ornt, ornt_transform
from scipy.spatial.transform import Rotation

from tbdask.anatomy.grid import LEFT
from tbdask.phantom import Lesion, simulate_chest

ORIENTATIONS = ["".join(letters) for axes in permutations(["LR", "PA", "IS"]) for letters in product(*axes)]
MARK_HU = 2500  # Nothing else in the chest is nearly as dense.


@cache
def chest():
    return simulate_chest(3, scale=0.4, spacing_mm=(2.5, 1.75, 1.5), lesions=[Lesion("consolidation", LEFT, 14)])


def marked_hu():
    return np.where(chest().lesion_labels > 0, np.int16(MARK_HU), chest().ct.voxels)


def in_file_order(voxels, orientation="LPS"):
    """An array on the chest's grid and its affine, with the axes running as `orientation` says."""
    turn = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(orientation))
    image = nibabel.Nifti1Image(voxels.T, chest().ct.grid.affine, dtype=voxels.dtype).as_reoriented(turn)
    return np.array(image.dataobj), image.affine


def save(path, voxels, affine, *, qform=None, kind=nibabel.Nifti1Image, endianness="<", **fields):
    """`affine` is the sform. Header fields are written just as given: nibabel's own saving would mend them."""
    header = kind.header_class(endianness=endianness)
    header.set_data_dtype(voxels.dtype)
    header.set_data_shape(voxels.shape)
    header.set_data_offset(header.single_vox_offset)
    if affine is not None:
        header.set_sform(affine, 1)
        header["pixdim"][1:4] = np.linalg.norm(affine[:3, :3], axis=0)
    if qform is not None:
        header.set_qform(qform, 1)
    data = voxels.astype(header.get_data_dtype()).tobytes("F")
    for name, value in fields.items():
        header[name] = value
    with nibabel.openers.Opener(path, "wb") as file:
        file.write(header.binaryblock + bytes(4) + data)
    return path


def rotation(degrees):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return matrix


def centre_mm(selected, affine):
    """The world position of the selected voxels of an array that is indexed like the affine."""
    return apply_affine(affine, np.argwhere(selected).mean(axis=0))


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def small(voxels=None, orientation="LPS"):
    """As `in_file_order`, at half the size: 51 × 33 pixels in 26 slices, 2.5 mm apart. By default, the marked CT."""
    voxels = marked_hu() if voxels is None else voxels
    turn = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(orientation))
    image = nibabel.Nifti1Image(voxels[::2, ::2, ::2].T, chest().ct.grid.affine, dtype=voxels.dtype).as_reoriented(turn)
    return np.array(image.dataobj), image.affine


def assert_is_small(scan, *flags):
    """The scan is the small chest, in value and in place, with just these flags."""
    hu, affine = small(orientation="RAS")
    np.testing.assert_array_equal(scan.ct.voxels, hu.T, strict=True)
    np.testing.assert_allclose(scan.ct.grid.affine, affine, atol=0.01)
    assert scan.flags == flags


def assert_lesion_in_place(scan, hu, affine):
    """The marked lesion is where `affine` puts it in `hu`, and that is in the patient's left half."""
    found_mm = centre_mm(scan.ct.voxels.T > MARK_HU / 2, scan.ct.grid.affine)
    np.testing.assert_allclose(found_mm, centre_mm(hu == MARK_HU, affine), atol=0.75)
    assert found_mm[0] < centre_mm(hu > -400, affine)[0] - 3


def stretched(affine, rng):
    """With another spacing along each of the patient's axes, and another origin."""
    affine = np.diag([*rng.uniform(0.6, 1.9, 3), 1]) @ affine
    affine[:3, 3] += rng.uniform(-300, 300, 3)
    return affine
