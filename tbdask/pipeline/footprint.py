"""The memory that a worker needs for a scan, from the scan's header."""

from math import prod

from tbdask.anatomy.placement import upright_grid
from tbdask.errors import ScanError
from tbdask.inputs.geometry import locate
from tbdask.inputs.nifti import open_nifti
from tbdask.pipeline.work import Work

_BASE_BYTES, _BYTES_PER_VOXEL = 600 << 20, 4  # docs/clusters.md has the peaks that these come from


def footprint_bytes(work: Work) -> int:
    try:
        source, _ = locate(open_nifti(work.files.path), work.job.orientation)
    except ScanError:  # Its worker will meet the same fault at once, and report it.
        return _BASE_BYTES
    return _BASE_BYTES + _BYTES_PER_VOXEL * prod(upright_grid(source).shape)
