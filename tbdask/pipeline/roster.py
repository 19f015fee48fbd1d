"""Who is in the cohort: each scan's patient and time point, and the scans that have left."""

from typing import TYPE_CHECKING

from tbdask.errors import UsageError, counted, some
from tbdask.inputs.members import Cohort
from tbdask.inputs.timepoints import order_timepoints
from tbdask.locations import Location
from tbdask.store.folder import OutputFolder
from tbdask.store.records import Member, Roster
from tbdask.store.scan import ScanStore

if TYPE_CHECKING:
    from tbdask.inputs.labels.table import Labels


def draw_up(cohort: Cohort, scans: Location, labels: Labels | None, earlier: Roster) -> tuple[Roster, list[str]]:
    """The scans that are present, and notes. A manifest outranks a label table, which counts until the next one."""
    table_patients = labels.patients.to_dict() if labels else earlier.table_patients
    table_timepoints = dict(labels.timepoints) if labels else earlier.table_timepoints
    ids = [scan.id for scan in cohort.scans]
    patients = {scan: cohort.patients.get(scan) or table_patients.get(scan, scan) for scan in ids}
    timepoints = cohort.timepoints or {scan: table_timepoints[scan] for scan in ids if scan in table_timepoints}
    try:
        places, notes = order_timepoints(timepoints, patients), []
    except UsageError as fault:
        if cohort.timepoints:
            raise UsageError(f"{scans}: {fault}") from None
        # Training does not need them, and a label table may hold a date by chance.
        places, notes = {}, [f"No change over time is shown, as the label table's time points have no order: {fault}"]
    members = {
        scan.id: Member(
            file=scan.name,
            patient=patients[scan.id],
            timepoint=timepoints.get(scan.id, ""),
            order=places.get(scan.id),
            flags=scan.flags,
        )
        for scan in cohort.scans
    }
    return Roster(members=members, table_patients=table_patients, table_timepoints=table_timepoints), notes


def enrol(folder: OutputFolder, present: Roster, *, prune: bool) -> list[str]:
    """Record the cohort, and take the scans that have left it out of the tables. Returns notes."""
    gone = {scan: member for scan, member in folder.members().items() if scan not in present.members}
    folder.each(ScanStore.delete if prune else ScanStore.withdraw, gone)
    missing = {} if prune else {scan: member.model_copy(update={"missing": True}) for scan, member in gone.items()}
    folder.write_roster(present.model_copy(update={"members": dict(sorted((present.members | missing).items()))}))
    fate = "deleted" if prune else "left out of the tables"
    notes = [f"No longer among the scans, so {fate}: {some(gone)}."] if gone else []
    patients = {member.patient for member in present.members.values()}
    return [*notes, f"{counted(len(present.members), 'scan')} of {counted(len(patients), 'patient')}."]
