"""Texture and the lung graph: each lung's layout, coarse scales by slab, sums per region by chunk, and the tables."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.box import Box
from tbdask.anatomy.contacts import region_extents
from tbdask.anatomy.grid import Grid, Volume
from tbdask.arrays import Floats, Indices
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
    surveys = [task(_survey, store, grid, lung) for lung in parcels.lungs]
    slabs = [task(_slab_scales, ct, grid, slab, surveys) for slab in regional.slabs(grid.shape, largest)]
    coarse = task(regional.join_scales, slabs, grid.shape)
    features = []
    for lung in parcels.lungs:
        chunks = regional.chunks(lung.box, largest)
        moments = [task(_chunk_moments, store, ct, grid, lung, chunk, coarse) for chunk in chunks]
        features.append(task(regional.join_moments, moments))
    return task.storing(_join_lungs, store.id, surveys, features)


class _Survey(NamedTuple):
    layout: Layout
    boxes: Indices  # of its supervoxels, on the 1 mm grid


def _survey(store: ScanStore, grid: Grid, lung: Lung) -> _Survey:
    regions = Volume(_regions(store, lung, lung.box), lung.box.cut_from(grid))
    extents = region_extents(regions.voxels)
    return _Survey(Layout.of_lung(regions, extents, lung.side), extents.boxes + lung.box.start)


def _slab_scales(ct: TextureCT, grid: Grid, slab: Box, lungs: list[_Survey]) -> regional.SlabScales:
    return regional.slab_scales(ct.on(grid).linear, slab, grid.shape, np.concatenate([lung.boxes for lung in lungs]))


def _chunk_moments(
    store: ScanStore, ct: TextureCT, grid: Grid, lung: Lung, chunk: Box, coarse: regional.CoarseScales
) -> regional.Moments:
    return regional.chunk_moments(ct.on(grid).linear, chunk, _regions(store, lung, chunk), lung.nodes, coarse)


def _join_lungs(scan: str, lungs: list[_Survey], features: list[Floats]) -> Made:
    layout = Layout.side_by_side([lung.layout for lung in lungs])
    graph = LungGraph.of(layout, regional.by_vector(np.concatenate(features)))
    return Made(GraphRecord(), graph_files(scan, graph))


def _regions(store: ScanStore, lung: Lung, box: Box) -> NDArray[np.uint16]:
    """This lung's supervoxels from 1. Lower node numbers wrap around, and go out with the higher ones."""
    nodes = read_box(store.image("supervoxels"), box)
    regions: NDArray[np.uint16] = nodes - np.uint16(lung.first_node - 1)
    return regions * (regions <= lung.nodes)
