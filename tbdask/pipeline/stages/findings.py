"""The measured findings, with the lungs and lesions that they count."""

from distributed import Future

from tbdask.anatomy.disease import with_disease
from tbdask.anatomy.grid import Volume
from tbdask.findings.measure import measure_findings
from tbdask.pipeline.tasks import Tasks, Timed
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import CT, FindingsRecord
from tbdask.store.tables import write_lesions
from tbdask.store.volumes import read_volume, write_labels


def settings(work: Work) -> object:
    return _may_lack_disease(work)


def submit(task: Tasks, work: Work) -> Future[Timed[FindingsRecord]]:
    return task(_measure, work.store, _may_lack_disease(work))


def _may_lack_disease(work: Work) -> bool:
    """The built-in segmenter has already kept it."""
    return not work.job.trust_masks if work.files.mask else work.lungmask is not None


def _measure(store: ScanStore, add_disease: bool) -> FindingsRecord:
    ct, lungs = read_volume(store.image(CT)), read_volume(store.image("lungs")).voxels
    if add_disease:
        lungs = with_disease(ct, lungs)
    findings = measure_findings(ct, lungs)
    store.forget(FindingsRecord)
    write_labels(store, "measured_lungs", findings.lungs)
    write_labels(store, "lesions", Volume(findings.tissue, findings.lungs.grid))
    write_lesions(store, findings.measurements.lesions)
    return FindingsRecord(measurements=findings.measurements, mask_completed=add_disease)
