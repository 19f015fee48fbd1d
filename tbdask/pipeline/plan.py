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
from tbdask.pipeline.equipment import BACKBONE_SETTING, equip
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.roster import draw_up
from tbdask.pipeline.work import Work
from tbdask.store.folder import OutputFolder
from tbdask.store.model import SavedModel
from tbdask.store.records import DicomFolders, Roster

# Importing the models takes a second, which a run for features alone is spared.
if TYPE_CHECKING:
    import pandas as pd

    from tbdask.inputs.labels.table import Labels


@dataclass(frozen=True)
class Plan:
    job: Job
    """With the settings that a model or an earlier run brings."""
    scans: tuple[Work, ...]
    roster: Roster
    earlier: Roster
    dicom: DicomFolders | None
    """If they differ from those that are stored."""
    labels: Labels | None
    saved: SavedModel | None
    backbone: Backbone

    def clinical(self) -> pd.DataFrame:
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
        return self.job.model_dump(mode="json") | withheld | {BACKBONE_SETTING: self.backbone.sha256}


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
    if job.model and folder.has_model():
        raise UsageError(
            f"{folder.root} holds a trained model and its out-of-fold predictions, which --model would replace. "
            "Give another --out, or give --labels without --model: scans without a row are predicted too."
        )
    job, saved, lungmask, backbone = equip(job, folder.settings(), reporter.say)
    labels = read_cohort_labels(job, cohort, saved)
    roster, notes = draw_up(cohort, scans, labels, earlier)
    reporter.say(*(labels.notes if labels else ()), *notes)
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


def _find_cohort(scans: Location, job: Job, folder: OutputFolder, earlier: Roster, index: DicomIndex) -> Cohort:
    # A file to which a manifest gave a new id is also known by its old one, which is missing.
    members = sorted(earlier.members.items(), key=lambda item: not item[1].missing)
    known = {member.file: scan for scan, member in members}
    return find_scans(
        scans, job.masks, known=known, holds=folder.holds, ignore=folder.root, reserved=earlier.members, index=index
    )


def read_cohort_labels(job: Job, cohort: Cohort, saved: SavedModel | None) -> Labels | None:
    if not (path := job.labels):
        return None
    from tbdask.inputs.labels.expected import Expected
    from tbdask.inputs.labels.sides import swapped_classes
    from tbdask.inputs.labels.table import read_labels

    expected_classes = saved.classes if saved else {}
    if job.swaps_sides:  # They are swapped back once they have been read.
        expected_classes = swapped_classes(expected_classes)
    ids = [scan.id for scan in cohort.scans]
    return read_labels(
        path,
        ids,
        targets=job.targets,
        clinical=job.clinical,
        group=job.group,
        site=job.site,
        expected=Expected(expected_classes, saved.provenance.clinical) if saved else None,
        patients=cohort.patients,
        timepoints=cohort.timepoints,
        aliases=cohort.aliases,
    )
