"""A report's pictures. They are stored, so that the page can be written again without the voxels."""

from tbdask.findings.results import Findings
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.report import draw_pictures
from tbdask.store.scan import ScanStore
from tbdask.store.stages import CT, FindingsRecord, Finished, Made, PicturesRecord
from tbdask.store.volumes import read_volume


def settings(work: Work) -> object:
    return None


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    return task.storing(_draw, work.store)


def _draw(store: ScanStore) -> Made:
    ct, lungs, lesions = (read_volume(store.image(name)) for name in (CT, "measured_lungs", "lesions"))
    pictures = draw_pictures(ct, Findings(store.require(FindingsRecord).measurements, lungs, lesions.voxels))
    return Made(PicturesRecord(thumbnail=pictures.thumbnail), [("drawings", pictures.model_dump_json().encode())])
