"""Texture and the lung graph: coarse scales by slab, then sums per region by chunk, then the tables."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Grid, Volume
from tbdask.arrays import Floats
from tbdask.graphs.lung_graph import Layout, LungGraph
from tbdask.pipeline.stages.texture_ct import TextureCT
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import Finished, GraphRecord, Lung, Made, SupervoxelsRecord, VolumesRecord
from tbdask.store.tables import graph_files
from tbdask.store.volumes import read_box
from tbdask.texture import regional


def settings(work: Work) -> object:
    return work.job.graph.chunk_mm


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    store, ct, parcels = work.store, TextureCT.of(work, finished[VolumesRecord]), finished[SupervoxelsRecord]
    grid, largest = parcels.grid, work.job.graph.chunk_mm
    both = Box.enclosing(lung.box for lung in parcels.lungs)
    slabs = [task(_slab_scales, ct, grid, slab, both) for slab in regional.slabs(grid.shape, largest)]
    coarse = task(regional.join_scales, slabs, grid.shape)
    lungs = []
    for lung in parcels.lungs:
        chunks = regional.chunks(lung.box, largest)
        moments = [task(_chunk_moments, store, ct, grid, lung, chunk, coarse) for chunk in chunks]
        lungs.append(task(_lung_nodes, store, grid, lung, moments))
    return task.storing(_join_lungs, store.id, lungs)


def _slab_scales(ct: TextureCT, grid: Grid, slab: Box, lungs: Box) -> regional.SlabScales:
    return regional.slab_scales(ct.on(grid).linear, slab, grid.shape, lungs)


def _chunk_moments(
    store: ScanStore, ct: TextureCT, grid: Grid, lung: Lung, chunk: Box, coarse: regional.CoarseScales
) -> regional.Moments:
    return regional.chunk_moments(ct.on(grid).linear, chunk, _regions(store, lung, chunk), lung.nodes, coarse)


def _lung_nodes(store: ScanStore, grid: Grid, lung: Lung, moments: list[regional.Moments]) -> tuple[Layout, Floats]:
    regions = Volume(_regions(store, lung, lung.box), lung.box.cut_from(grid))
    return Layout.of_lung(regions, lung.side), regional.join_moments(moments)


def _join_lungs(scan: str, lungs: list[tuple[Layout, Floats]]) -> Made:
    layouts, features = zip(*lungs, strict=True)
    graph = LungGraph.of(Layout.side_by_side(layouts), regional.by_vector(np.concatenate(features)))
    return Made(GraphRecord(), graph_files(scan, graph))


def _regions(store: ScanStore, lung: Lung, box: Box) -> NDArray[np.uint16]:
    """This lung's supervoxels from 1. Lower node numbers wrap around, and go out with the higher ones."""
    nodes = read_box(store.image("supervoxels"), box)
    regions: NDArray[np.uint16] = nodes - np.uint16(lung.first_node - 1)
    return regions * (regions <= lung.nodes)
