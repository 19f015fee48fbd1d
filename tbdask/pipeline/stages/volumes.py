"""From files to the CT and its lungs in Zarr. This is one task, as a compressed file is read from its start."""

import hashlib

from distributed import Future

from tbdask.anatomy.extent import extent_flags, lung_boxes
from tbdask.anatomy.grid import Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.inputs.cohort import ScanFiles
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import read_scan
from tbdask.pipeline.tasks import Tasks, Timed
from tbdask.store.records import VolumesRecord
from tbdask.store.scan import ScanStore
from tbdask.store.volumes import write_scan

METHOD_VERSION = 1


def submit(task: Tasks, store: ScanStore, files: ScanFiles, orientation: str | None) -> Future[Timed[VolumesRecord]]:
    return task(_ingest, store, files, orientation)


def _ingest(store: ScanStore, files: ScanFiles, orientation: str | None) -> VolumesRecord:
    scan = read_scan(files.path, orientation=orientation)
    voxels, mask_flags = read_mask(files.mask, scan) if files.mask else (segment_lungs(scan.ct), ())
    lungs = Volume(voxels, scan.ct.grid)
    boxes = lung_boxes(lungs)
    store.forget(VolumesRecord)
    write_scan(store, scan.ct, voxels, scan.source)
    return VolumesRecord(
        grid=scan.ct.grid,
        source=scan.source,
        lungs=boxes,
        image_hash=hashlib.sha256(scan.ct.voxels[:, ::4].tobytes()).hexdigest(),
        mask_source="given" if files.mask else "segmented",
        slice_mm=scan.slice_mm,
        flags=(*scan.flags, *mask_flags, *extent_flags(lungs, boxes)),
    )
