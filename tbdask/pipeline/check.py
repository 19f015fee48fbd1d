"""`tbdask check`: all that headers and tables show about a cohort, and what a run of it would take."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from tbdask.errors import UsageError, counted
from tbdask.inputs.cohort import find_scans
from tbdask.inputs.geometry import parse_orientation
from tbdask.inputs.members import Cohort
from tbdask.inputs.stored import times
from tbdask.job import Job
from tbdask.locations import Location
from tbdask.pipeline.dicom_index import DicomIndex
from tbdask.pipeline.draft import check_draft_path, write_draft
from tbdask.pipeline.equipment import equip
from tbdask.pipeline.estimate import estimate
from tbdask.pipeline.inspection import Inspection, inspect_scans
from tbdask.pipeline.plan import read_cohort_labels
from tbdask.pipeline.roster import draw_up
from tbdask.store.model import SavedModel
from tbdask.store.records import Roster

if TYPE_CHECKING:
    from tbdask.inputs.labels.table import Labels

_GRIDS_SHOWN = 8


@dataclass(frozen=True)
class Checkup:
    lines: tuple[str, ...]
    failing: dict[str, str]
    """The scans that a run would mark failed, with the reasons."""
    blocking: tuple[str, ...]
    """What would keep a run from starting."""

    def __str__(self) -> str:
        return "\n".join(self.lines)


def check_cohort(scans: Location, job: Job, manifest: Location | None = None) -> Checkup:
    """Raises UsageError only if there is no cohort to speak of. Nothing but the manifest is written."""
    if job.orientation:
        parse_orientation(job.orientation)
    if manifest:
        check_draft_path(manifest)
    blocking: list[str] = []
    cohort = _find(scans, job, blocking)
    inspections = inspect_scans(cohort.scans, job.orientation)
    saved = None
    try:
        job, saved, *_ = equip(job, {}, lambda _: None)
    except UsageError as fault:
        blocking.append(str(fault))
    labels, roster, notes = _people(cohort, scans, job, saved, blocking)
    failing = {scan.id: found.fault for scan, found in zip(cohort.scans, inspections, strict=True) if found.fault}
    lines = [
        _headline(cohort, roster),
        *_section("Grids", _grids(inspections)),
        *_section("Labels", [*labels.notes, *labels.counts()] if labels else []),
        *_section("Notes", [*cohort.notes, *notes, *_flags(inspections)]),
        *_section("These scans would fail", [f"{scan}: {fault}" for scan, fault in failing.items()]),
        *_section("A run would not start", blocking),
        *_section("Estimate", _estimate(inspections, job)),
        "",
        "No voxels were read, so a run may still find a scan cut short, not in HU, or a mask off its lungs.",
    ]
    if manifest:
        write_draft(manifest, cohort, roster)
        lines.append(f"Edit {manifest}, and give it to `tbdask run` as SCANS. Its paths may name patients.")
    return Checkup(tuple(lines), failing, tuple(blocking))


def _find(scans: Location, job: Job, blocking: list[str]) -> Cohort:
    """Masks that cannot be matched should not hide what else there is to say."""
    index = DicomIndex({})

    def find(masks: Location | None) -> Cohort:
        return find_scans(scans, masks, known={}, holds=lambda *_: False, ignore=None, index=index)

    try:
        return find(job.masks)
    except UsageError as fault:
        if not job.masks:
            raise
        blocking.append(str(fault))
        return find(None)


def _people(
    cohort: Cohort, scans: Location, job: Job, saved: SavedModel | None, blocking: list[str]
) -> tuple[Labels | None, Roster, list[str]]:
    labels, nobody = None, Roster(members={})
    try:
        labels = read_cohort_labels(job, cohort, saved) if saved or not job.model else None
    except UsageError as fault:
        blocking.append(str(fault))
    try:
        return labels, *draw_up(cohort, scans, labels, nobody)
    except UsageError as fault:
        blocking.append(str(fault))
        return labels, nobody, []


def _headline(cohort: Cohort, roster: Roster) -> str:
    patients = len({member.patient for member in roster.members.values()})
    scans, masked = len(cohort.scans), sum(bool(scan.mask) for scan in cohort.scans)
    of_patients = f" of {counted(patients, 'patient')}" if patients else ""
    return f"{counted(scans, 'scan')}{of_patients}: {masked} with a mask, and {scans - masked} to be segmented."


def _grids(inspections: Sequence[Inspection]) -> list[str]:
    """By matrix and slice spacing, the commonest first."""
    alike = defaultdict(list)
    for grid in (found.grid for found in inspections if found.grid):
        alike[times(grid.shape[:0:-1]), round(grid.spacing_mm[0], 2)].append(grid)
    groups = sorted(alike.items(), key=lambda group: -len(group[1]))
    lines = [
        f"{len(grids):>5}  {matrix} pixels of {_span([round(grid.spacing_mm[2], 2) for grid in grids])} mm, "
        f"{_span([grid.shape[0] for grid in grids])} slices {step_mm:g} mm apart"
        for (matrix, step_mm), grids in groups[:_GRIDS_SHOWN]
    ]
    if rest := groups[_GRIDS_SHOWN:]:
        lines.append(f"{sum(len(grids) for _, grids in rest):>5}  on {len(rest)} other grids")
    return lines


def _flags(inspections: Sequence[Inspection]) -> list[str]:
    counts = Counter(flag for found in inspections for flag in found.flags)
    return [f"Flag on {count}: {flag}" for flag, count in counts.most_common()]


def _estimate(inspections: Sequence[Inspection], job: Job) -> list[str]:
    if not (sound := [found for found in inspections if not found.fault]):
        return []
    cost = estimate(sound, job)
    time = timedelta(seconds=round(cost.seconds))
    return [
        f"Time: about {time} (h:mm:ss) on {counted(cost.workers, 'worker')}, besides training.",
        f"Memory: up to {cost.worker_bytes / 2**30:.1f} GiB a worker.",
        f"Disk: about {cost.disk_bytes / 2**30:.2f} GiB.",
    ]


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", f"{title}:", *(f"  {line}" for line in lines)] if lines else []


def _span(values: Sequence[float]) -> str:
    return f"{min(values):g}" if min(values) == max(values) else f"{min(values):g} to {max(values):g}"
