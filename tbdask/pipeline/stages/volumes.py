"""From files to the CT and its lungs in Zarr. This is one task, as a compressed file is read from its start."""

import hashlib

import numpy as np
from distributed import Future
from numpy.typing import NDArray

from tbdask.anatomy.extent import extent_flags, lung_boxes
from tbdask.anatomy.grid import Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import Scan, read_scan
from tbdask.pipeline.tasks import Tasks, Timed
from tbdask.pipeline.work import Work
from tbdask.store.stages import GIVEN, SEGMENTED, VolumesRecord
from tbdask.store.volumes import write_scan


def settings(work: Work) -> object:
    return work.job.orientation, work.lungmask and ("lungmask", work.lungmask.sha256)


def submit(task: Tasks, work: Work) -> Future[Timed[VolumesRecord]]:
    return task(_ingest, work)


def _ingest(work: Work) -> VolumesRecord:
    scan = read_scan(work.files.path, orientation=work.job.orientation)
    mask_source, voxels, mask_flags = _lungs(work, scan)
    lungs = Volume(voxels, scan.ct.grid)
    boxes = lung_boxes(lungs)
    work.store.forget(VolumesRecord)
    write_scan(work.store, scan.ct, voxels, scan.source)
    return VolumesRecord(
        grid=scan.ct.grid,
        source=scan.source,
        lungs=boxes,
        image_hash=hashlib.sha256(scan.ct.voxels[:, ::4].tobytes()).hexdigest(),
        mask_source=mask_source,
        slice_mm=scan.slice_mm,
        flags=(*scan.flags, *mask_flags, *extent_flags(lungs, boxes)),
    )


def _lungs(work: Work, scan: Scan) -> tuple[str, NDArray[np.uint8], tuple[str, ...]]:
    """The mask's source, its voxels and its flags."""
    if work.files.mask:
        return GIVEN, *read_mask(work.files.mask, scan)
    if work.lungmask:
        return work.lungmask.mask_source, work.lungmask.segment(scan.ct), ()
    return SEGMENTED, segment_lungs(scan.ct), ()
