import nibabel
import numpy as np
import pytest

from tbdask.texture.slices import grey_levels


@pytest.fixture(scope="session")
def real_levels(test_data):
    """A slice of each of two scanners, with lung, clipped air and padding. Early slices are quick to inflate."""
    scans = (nibabel.load(test_data / f"ct/scans/{name}.nii.gz") for name in ("lidc-0001", "lung1-001"))
    return [grey_levels(np.asarray(scan.dataobj[..., 45], np.int16).T) for scan in scans]
