"""Supervoxels on the 1 mm grid, one task to a lung."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid, Volume
from tbdask.anatomy.resample import Resampler, millimetre_grid
from tbdask.anatomy.supervoxels import HALO, supervoxels
from tbdask.errors import ScanError
from tbdask.job.sections import GraphSettings
from tbdask.pipeline.stages.texture_ct import TextureCT, with_thickness
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import Finished, Lung, Made, SupervoxelsRecord, VolumesRecord
from tbdask.store.volumes import label_files, open_voxels

Parcels = tuple[int, Box, NDArray[np.uint16]]  # a side, its box, and its regions from 1


def settings(work: Work) -> object:
    return with_thickness(work, (work.job.graph.supervoxel_mm, float(work.job.graph.contrast_hu)))


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    store, scan = work.store, finished[VolumesRecord]
    ct, grid = TextureCT.of(work, scan), millimetre_grid(scan.grid, Box.enclosing(scan.lungs.values()))
    lungs = [task(_parcellate, store, ct, grid, side, scan.lungs[side], work.job.graph) for side in sorted(scan.lungs)]
    return task.storing(_number_supervoxels, grid, lungs)


def _parcellate(
    store: ScanStore, ct: TextureCT, grid: Grid, side: int, stored: Box, settings: GraphSettings
) -> Parcels:
    mask = Resampler(open_voxels(store.image("lungs")), ct.grid, grid)
    box = mask.covering(stored)
    lung = mask.nearest(box) == side
    hu = ct.on(grid).linear(box.grown(HALO))
    return side, box, supervoxels(hu, lung, settings.supervoxel_mm, settings.contrast_hu)


def _number_supervoxels(grid: Grid, parcels: list[Parcels]) -> Made:
    voxels = np.zeros(grid.shape, np.uint16)
    lungs: list[Lung] = []
    for side, box, regions in parcels:
        if nodes := int(regions.max()):
            before = sum(lung.nodes for lung in lungs)
            voxels[box.slices] += (regions + before) * (regions > 0)
            lungs.append(Lung(side=side, box=box, first_node=before + 1, nodes=nodes))
    if not lungs:
        raise ScanError("No piece of the lungs is large enough for a supervoxel. Check the mask and the voxel size.")
    return Made(SupervoxelsRecord(grid=grid, lungs=tuple(lungs)), label_files("supervoxels", Volume(voxels, grid)))
