"""Where one scan stands, from its records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from tbdask.findings.results import Measurements
from tbdask.store.records import Failure, Member
from tbdask.store.scan import ScanStore
from tbdask.store.stages import FindingsRecord, VolumesRecord

Status = Literal["done", "failed", "waiting", "missing"]


class ScanRow(NamedTuple):
    """A row of scans.csv. Only DICOM names a kernel and a vendor."""

    scan: str
    patient: str
    timepoint: str
    status: Status
    message: str
    flags: str
    mask_source: str
    slice_mm: float | None
    kernel: str
    vendor: str


@dataclass(frozen=True)
class Summary:
    """A scan has more than a status and a message if it is done, or if it failed with one feature finished."""

    scan: str
    member: Member
    status: Status
    message: str = ""
    flags: tuple[str, ...] = ()
    published: Mapping[str, str] = field(default_factory=dict)
    measurements: Measurements | None = None
    image_hash: str = ""
    mask_source: str = ""
    slice_mm: float | None = None
    kernel: str = ""
    vendor: str = ""

    @classmethod
    def of(cls, store: ScanStore, member: Member) -> Self:
        if member.missing:
            message = f"{member.file} is no longer among the scans. --prune deletes its results."
            return cls(store.id, member, "missing", message)
        failure = store.read(Failure)
        message = f"{failure.stage}: {failure.message}" if failure else ""
        if not (published := store.published()) or not (volumes := store.read(VolumesRecord)):
            return cls(store.id, member, "failed" if failure else "waiting", message)
        findings = store.read(FindingsRecord) if FindingsRecord.name in published else None
        measurements = findings.measurements if findings else None
        flags = tuple(dict.fromkeys((*member.flags, *volumes.flags, *(measurements.flags if measurements else ()))))
        return cls(
            scan=store.id,
            member=member,
            status="failed" if failure else "done",
            message=message,
            flags=flags,
            published=published,
            measurements=measurements,
            image_hash=volumes.image_hash,
            mask_source=volumes.mask_source,
            slice_mm=round(volumes.slice_mm, 3),
            kernel=volumes.kernel,
            vendor=volumes.vendor,
        )

    @property
    def row(self) -> ScanRow:
        patient, timepoint, flags = self.member.patient, self.member.timepoint, "; ".join(self.flags)
        return ScanRow(
            self.scan,
            patient,
            timepoint,
            self.status,
            self.message,
            flags,
            self.mask_source,
            self.slice_mm,
            self.kernel,
            self.vendor,
        )
