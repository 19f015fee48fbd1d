"""The measured findings, with the lungs and lesions that they count."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray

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


def _lungs(store: ScanStore, ct: Volume[np.int16], add_disease: bool) -> NDArray[np.uint8]:
    lungs = read_volume(store.image("lungs")).voxels
    return with_disease(ct, lungs, copy=False) if add_disease else lungs


def _measure(store: ScanStore, add_disease: bool) -> Made:
    ct = read_volume(store.image(CT))
    findings = measure_findings(ct, _lungs(store, ct, add_disease))
    files = chain(
        label_files("measured_lungs", findings.lungs),
        label_files("lesions", Volume(findings.tissue, findings.lungs.grid)),
        lesion_files(store.id, findings.measurements.lesions),
    )
    return Made(FindingsRecord(measurements=findings.measurements, mask_completed=add_disease), files)
