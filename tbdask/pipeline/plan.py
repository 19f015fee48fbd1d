"""All that a run reads and checks before it writes anything."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import JsonValue

from tbdask.errors import UsageError
from tbdask.inputs.cohort import find_scans
from tbdask.inputs.geometry import parse_orientation
from tbdask.inputs.members import Cohort
from tbdask.job import Job
from tbdask.locations import Location
from tbdask.pipeline.backbone import Backbone
from tbdask.pipeline.dicom_index import DicomIndex
from tbdask.pipeline.extras import require_extra
from tbdask.pipeline.lungmask import Lungmask
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.roster import draw_up
from tbdask.pipeline.work import Work
from tbdask.store.folder import OutputFolder
from tbdask.store.model import SavedModel, load_model
from tbdask.store.records import DicomFolders, Roster

# Importing the models takes a second, which a run for features alone is spared.
if TYPE_CHECKING:
    import pandas as pd

    from tbdask.inputs.labels import Labels

_BACKBONE = "backbone_sha256"


@dataclass(frozen=True)
class Plan:
    job: Job
    """With the settings that a model or an earlier run brings."""
    scans: tuple[Work, ...]
    roster: Roster
    earlier: Roster
    dicom: DicomFolders | None
    """If they differ from those that are stored."""
    labels: "Labels | None"
    saved: SavedModel | None
    backbone: Backbone

    def clinical(self) -> "pd.DataFrame":
        """Without a table, the columns that a saved model takes are there, and empty."""
        import pandas as pd

        if self.labels:
            return self.labels.clinical
        columns = self.saved.provenance.clinical if self.saved else {}
        return pd.DataFrame({name: pd.Series(dtype=float if numeric else str) for name, numeric in columns.items()})

    def settings(self) -> dict[str, JsonValue]:
        """For the record. The path of a private scan's mask may bear the patient's name."""
        is_private = any(work.files.is_private and work.files.mask for work in self.scans)
        withheld: dict[str, JsonValue] = {"masks": "(withheld)"} if is_private and self.job.masks else {}
        return self.job.model_dump(mode="json") | withheld | {_BACKBONE: self.backbone.sha256}


def make_plan(scans: Location, folder: OutputFolder, job: Job, reporter: Reporter, *, prune: bool) -> Plan:
    """Raises UsageError for whatever would keep the run from starting."""
    if job.orientation:
        parse_orientation(job.orientation)
    earlier = folder.roster()
    remembered = folder.dicom_folders()
    index = DicomIndex(remembered.contents)
    cohort = _find_cohort(scans, job, folder, earlier, index)
    dicom = DicomFolders(contents=index.worth_remembering())
    if prune and cohort.unreadable:
        raise UsageError(f"--prune cannot tell which scans have gone while {cohort.unreadable} cannot be read.")
    reporter.say(*cohort.notes)
    job, saved = _load_model(job.model, job, folder) if job.model else (job, None)
    labels = read_cohort_labels(job, cohort, saved)
    roster, notes = draw_up(cohort, scans, labels, earlier)
    reporter.say(*(labels.notes if labels else ()), *notes)
    job = job.keeping_idle_settings(folder.settings())
    lungmask = Lungmask.checked(job.lungmask_weights) if job.segmenter == "lungmask" else None
    if job.needs_graph_network:
        require_extra("The model graph-cnn", "torch")
    backbone = _backbone(job, saved, folder, reporter)
    work = (Work(folder.scan(each.id), each, job, None if each.mask else lungmask, backbone) for each in cohort.scans)
    return Plan(
        job,
        tuple(work),
        roster,
        earlier,
        dicom if dicom.contents.keys() != remembered.contents.keys() else None,
        labels,
        saved,
        backbone,
    )


def _backbone(job: Job, saved: SavedModel | None, folder: OutputFolder, reporter: Reporter) -> Backbone:
    """Without the deep feature, nothing is loaded: the last run's weights are taken to stand, and so its results."""
    deep = job.deep
    if "deep" not in job.features:
        return Backbone(deep.backbone, deep.weights, str(folder.settings().get(_BACKBONE, "")), deep.pixels, deep.cells)
    reporter.say(f"Loading {deep.backbone}{'' if deep.weights else ', which is downloaded on first use'}.")
    backbone = Backbone.checked(deep.backbone, deep.weights, deep.pixels, deep.cells)
    if saved and saved.provenance.backbone_sha256 not in ("", backbone.sha256):
        raise UsageError(
            f"The model in {job.model} was trained on other weights for {deep.backbone} than those in "
            f"{deep.weights or 'the Hugging Face hub'}. Give that file as weights in the job file's [deep]."
        )
    return backbone


def _find_cohort(scans: Location, job: Job, folder: OutputFolder, earlier: Roster, index: DicomIndex) -> Cohort:
    # A file to which a manifest gave a new id is also known by its old one, which is missing.
    members = sorted(earlier.members.items(), key=lambda item: not item[1].missing)
    known = {member.file: scan for scan, member in members}
    return find_scans(
        scans, job.masks, known=known, holds=folder.holds, ignore=folder.root, reserved=earlier.members, index=index
    )


def read_cohort_labels(job: Job, cohort: Cohort, saved: SavedModel | None) -> "Labels | None":
    if not (path := job.labels):
        return None
    from tbdask.inputs.labels import Expected, read_labels

    ids = [scan.id for scan in cohort.scans]
    return read_labels(
        path,
        ids,
        targets=job.targets,
        clinical=job.clinical,
        group=job.group,
        site=job.site,
        expected=Expected(saved.classes, saved.provenance.clinical) if saved else None,
        patients=cohort.patients,
        timepoints=cohort.timepoints,
        aliases=cohort.aliases,
    )


def _load_model(path: Location, job: Job, folder: OutputFolder) -> tuple[Job, SavedModel]:
    from tbdask.pipeline.saved_model import adopt_settings

    saved = load_model(path)
    return adopt_settings(job, saved, folder), saved
