"""Projections of each lung along each axis, one task to a lung."""

from tbdask.anatomy.box import Box
from tbdask.arrays import Floats
from tbdask.pipeline.stages.texture_ct import TextureCT
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import Finished, Made, ProjectionsRecord, VolumesRecord
from tbdask.store.tables import projection_files
from tbdask.store.volumes import read_box
from tbdask.texture.projections import projection_features


def settings(work: Work) -> object:
    return None


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    scan = finished[VolumesRecord]
    ct, sides = TextureCT.of(work, scan), sorted(scan.lungs)
    lungs = [task(_project_lung, work.store, ct, scan.lungs[side], side) for side in sides]
    return task.storing(_join_projections, work.store.id, lungs)


def _project_lung(store: ScanStore, ct: TextureCT, box: Box, side: int) -> tuple[int, Floats]:
    return side, projection_features(ct.slices()[box.slices], read_box(store.image("lungs"), box), side)


def _join_projections(scan: str, lungs: list[tuple[int, Floats]]) -> Made:
    return Made(ProjectionsRecord(), projection_files(scan, dict(lungs)))
