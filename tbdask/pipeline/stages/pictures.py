"""A report's pictures. They are stored, so that the page can be written again without the voxels."""

from distributed import Future

from tbdask.findings.results import Findings
from tbdask.pipeline.tasks import Tasks, Timed
from tbdask.pipeline.work import Work
from tbdask.report import draw_pictures
from tbdask.store.files import write_json
from tbdask.store.scan import ScanStore
from tbdask.store.stages import CT, FindingsRecord, PicturesRecord
from tbdask.store.volumes import read_volume


def settings(work: Work) -> object:
    return None


def submit(task: Tasks, work: Work) -> Future[Timed[PicturesRecord]]:
    return task(_draw, work.store)


def _draw(store: ScanStore) -> PicturesRecord:
    ct, lungs, lesions = (read_volume(store.image(name)) for name in (CT, "measured_lungs", "lesions"))
    pictures = draw_pictures(ct, Findings(store.require(FindingsRecord).measurements, lungs, lesions.voxels))
    store.forget(PicturesRecord)
    write_json(store.file("slices"), pictures)
    return PicturesRecord(thumbnail=pictures.thumbnail)
