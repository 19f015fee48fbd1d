"""From files to the CT and its lungs in Zarr. This is one task, as a compressed file is read from its start."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.extent import extent_flags, lung_boxes
from tbdask.anatomy.grid import Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import Scan, read_scan
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.stages import GIVEN, SEGMENTED, Finished, Made, VolumesRecord
from tbdask.store.volumes import scan_files


def settings(work: Work) -> object:
    return work.job.orientation, work.lungmask and ("lungmask", work.lungmask.sha256)


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    return task.storing(_ingest, work)


def _ingest(work: Work) -> Made:
    scan = read_scan(work.files.path, orientation=work.job.orientation)
    mask_source, voxels, mask_flags = _lungs(work, scan)
    lungs = Volume(voxels, scan.ct.grid)
    boxes = lung_boxes(lungs)
    record = VolumesRecord(
        grid=scan.ct.grid,
        source=scan.source,
        lungs=boxes,
        image_hash=_image_hash(scan.ct.voxels),
        mask_source=mask_source,
        slice_mm=scan.slice_mm,
        kernel=scan.kernel,
        vendor=scan.vendor,
        flags=(*scan.flags, *mask_flags, *extent_flags(lungs, boxes)),
    )
    return Made(record, scan_files(scan.ct, voxels, scan.source))


def _image_hash(hu: NDArray[np.int16]) -> str:
    digest = hashlib.sha256()
    for plane in hu:
        digest.update(plane[::4].tobytes())
    return digest.hexdigest()


def _lungs(work: Work, scan: Scan) -> tuple[str, NDArray[np.uint8], tuple[str, ...]]:
    """The mask's source, its voxels and its flags."""
    if work.files.mask:
        return GIVEN, *read_mask(work.files.mask, scan)
    if work.lungmask:
        return work.lungmask.mask_source, work.lungmask.segment(scan.ct), ()
    return SEGMENTED, segment_lungs(scan.ct), ()
