"""SimpleITK as a writer and an oracle that share no code with the readers. It counts in LPS, and tbdask in RAS."""

import numpy as np
import SimpleITK as sitk

SWAP_LPS_RAS = np.diag([-1.0, -1, 1, 1])


def itk_image(voxels, affine):
    """Of voxels indexed [i, j, k], and their affine to RAS."""
    lps = SWAP_LPS_RAS @ affine
    spacing_mm = np.linalg.norm(lps[:3, :3], axis=0)
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(spacing_mm)
    image.SetDirection((lps[:3, :3] / spacing_mm).ravel())
    image.SetOrigin(lps[:3, 3])
    return image


def itk_save(path, voxels, affine, *, compress=False):
    """In the format that the name asks for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(itk_image(voxels, affine), path, compress, 1)
    return path


def itk_read(path):
    """An image file, or a folder of one DICOM series."""
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path)


def itk_affine(image):
    lps = np.eye(4)
    lps[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    lps[:3, 3] = image.GetOrigin()
    return SWAP_LPS_RAS @ lps


def assert_agrees_with_itk(scan, image):
    """In every voxel and its world position, and in the file's own grid."""
    upright = sitk.DICOMOrient(image, "RAS")
    np.testing.assert_array_equal(scan.ct.voxels, sitk.GetArrayViewFromImage(upright).clip(-1024, 3071))
    np.testing.assert_allclose(scan.ct.grid.affine, itk_affine(upright), atol=1e-3)
    assert scan.source.shape == image.GetSize()
    np.testing.assert_allclose(scan.source.affine, itk_affine(image), atol=1e-3)
