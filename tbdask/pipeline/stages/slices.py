"""LBP, Haralick and intensity histograms, one task to a slab of slices."""

import numpy as np

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid
from tbdask.pipeline.stages.texture_ct import TextureCT, with_thickness
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import Finished, Made, SlicesRecord, VolumesRecord
from tbdask.store.tables import slice_files
from tbdask.store.volumes import read_box, slabs
from tbdask.texture.lbp import RADII
from tbdask.texture.slices import SliceFeatures, View, slice_features


def settings(work: Work) -> object:
    return with_thickness(work, work.job.slices.view)


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    scan, view = finished[VolumesRecord], work.job.slices.view
    seen = Box.whole(scan.grid.shape)
    if view != "whole":
        seen = seen.overlap(Box.enclosing(scan.lungs.values()).grown(max(RADII) + 1))
    described = [task(_describe_slab, work.store, TextureCT.of(work, scan), slab, view) for slab in slabs(seen)]
    return task.storing(_join_slices, work.store.id, scan.grid, described)


def _describe_slab(store: ScanStore, ct: TextureCT, slab: Box, view: View) -> SliceFeatures:
    found = slice_features(ct.slices()[slab.slices], read_box(store.image("lungs"), slab), view)
    return found._replace(slices=found.slices + slab.start[0])


def _join_slices(scan: str, grid: Grid, described: list[SliceFeatures]) -> Made:
    joined = SliceFeatures._make(map(np.concatenate, zip(*described, strict=True)))
    return Made(SlicesRecord(), slice_files(scan, grid, joined))
