"""The measured findings, with the lungs and lesions that they count."""

from itertools import chain

from tbdask.anatomy.disease import with_disease
from tbdask.anatomy.grid import Volume
from tbdask.findings.measure import measure_findings
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import CT, FindingsRecord, Finished, Made
from tbdask.store.tables import lesion_files
from tbdask.store.volumes import label_files, read_volume


def settings(work: Work) -> object:
    return _may_lack_disease(work)


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    return task.storing(_measure, work.store, _may_lack_disease(work))


def _may_lack_disease(work: Work) -> bool:
    """The built-in segmenter has already kept it."""
    return not work.job.trust_masks if work.files.mask else work.lungmask is not None


def _measure(store: ScanStore, add_disease: bool) -> Made:
    ct, lungs = read_volume(store.image(CT)), read_volume(store.image("lungs")).voxels
    if add_disease:
        lungs = with_disease(ct, lungs)
    findings = measure_findings(ct, lungs)
    files = chain(
        label_files("measured_lungs", findings.lungs),
        label_files("lesions", Volume(findings.tissue, findings.lungs.grid)),
        lesion_files(store.id, findings.measurements.lesions),
    )
    return Made(FindingsRecord(measurements=findings.measurements, mask_completed=add_disease), files)
