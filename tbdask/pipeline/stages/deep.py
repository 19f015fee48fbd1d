"""What the deep head learns from: a frozen trunk's activations, or the pictures if the trunk is tuned too."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid
from tbdask.arrays import Indices
from tbdask.pipeline.backbone import Backbone
from tbdask.pipeline.stages.texture_ct import TextureCT, with_thickness
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import DeepRecord, Finished, Made, VolumesRecord
from tbdask.store.tables import deep_files
from tbdask.store.volumes import read_box, slabs
from tbdask.texture.deep import pictures

Rows = tuple[Indices, NDArray[np.float16]]  # slices, and each one's values


def settings(work: Work) -> object:
    trunk = None if work.job.deep.fine_tune else (work.backbone.name, work.backbone.sha256, work.backbone.cells)
    return with_thickness(work, (_is_masked(work), work.backbone.pixels, trunk))


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    ct, how = TextureCT.of(work, finished[VolumesRecord]), (work.backbone, _is_masked(work), work.job.deep.fine_tune)
    parts = [task(_deep_slab, work.store, ct, slab, *how) for slab in slabs(Box.whole(ct.grid.shape))]
    return task.storing(_join_deep, work.store.id, ct.grid, parts)


def _is_masked(work: Work) -> bool:
    return work.job.slices.view != "whole"


def _deep_slab(
    store: ScanStore, ct: TextureCT, slab: Box, backbone: Backbone, masked: bool, fine_tune: bool
) -> Rows | None:
    hu, lungs = ct.slices()[slab.slices], read_box(store.image("lungs"), slab)
    slices, drawn = pictures(hu, lungs, masked, backbone.pixels)
    if not len(slices):
        return None
    values = drawn.reshape(len(drawn), -1).astype(np.float16) if fine_tune else backbone.activations(drawn)
    return slices + slab.start[0], values


def _join_deep(scan: str, grid: Grid, parts: list[Rows | None]) -> Made:
    slices, values = zip(*filter(None, parts), strict=True)
    return Made(DeepRecord(), deep_files(scan, grid, np.concatenate(slices), np.concatenate(values)))
