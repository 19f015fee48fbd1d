"""Keeping the reports and the index in step with the records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Client

from tbdask.anatomy.grid import SIDE_NAMES
from tbdask.pipeline.failures import failure_of
from tbdask.pipeline.progress import Reporter
from tbdask.report import CohortRow, GraphView, Pictures, Prediction, ScanFacts, cohort_page, scan_page
from tbdask.store.folder import OutputFolder
from tbdask.store.records import Failure, Member, key_of
from tbdask.store.scan import ScanStore
from tbdask.store.stages import GIVEN, FindingsRecord, GraphRecord, PicturesRecord
from tbdask.store.summary import Summary
from tbdask.store.tables import read_rows

METHOD_VERSION = 1  # goes up when a report's text or layout changes

_SHOWN_VECTOR = "riesz_mean"
_FEW_REPORTS = 50  # are written in less time than a cluster takes to start


@dataclass(frozen=True)
class Report:
    """A report to be written. `key` stands for all that it shows."""

    store: ScanStore
    member: Member
    prediction: Prediction | None
    key: str


class Pages:
    """The pages of a folder, by its roster and its predictions as they are when this is made."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder, self._members, self._stored = folder, folder.members(), folder.predictions()
        header, rows = self._stored.table if self._stored else ([], [])
        self._rows = {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}

    def outdated(self, store: ScanStore) -> Report | None:
        """The scan's report, if it should have one and has no current one. An older one is deleted."""
        if PicturesRecord.name not in (published := store.published()):
            return None
        member, prediction = self._members[store.id], self._prediction(store.id, published)
        key = key_of(store.id, published, member.patient, member.timepoint, prediction, METHOD_VERSION)
        return None if store.keep_report(key) else Report(store, member, prediction, key)

    def all_outdated(self) -> list[Report]:
        return [report for scan in self._members if (report := self.outdated(self._folder.scan(scan)))]

    def write_index(self, summaries: Sequence[Summary]) -> None:
        metrics = self._stored.metrics if self._stored else None
        self._folder.write_index(cohort_page([self._row(summary) for summary in summaries], metrics=metrics))

    def _row(self, summary: Summary) -> CohortRow:
        store = self._folder.scan(summary.scan)
        pictures = store.read(PicturesRecord) if summary.measurements else None
        return CohortRow(
            scan=summary.scan,
            status=summary.status,
            message=summary.message,
            flags=summary.flags,
            patient=summary.member.patient,
            timepoint=summary.member.timepoint,
            order=summary.member.order,
            measurements=summary.measurements,
            prediction=self._prediction(store.id, store.published()) if self._stored else None,
            thumbnail=pictures.thumbnail if pictures else None,
            has_report=store.report.exists(),
        )

    def _prediction(self, scan: str, published: dict[str, str]) -> Prediction | None:
        if (
            not self._stored
            or scan not in self._rows
            or self._stored.graph_keys[scan] != published.get(GraphRecord.name)
        ):
            return None
        probabilities = {label: None if cell is None else float(cell) for label, cell in self._rows[scan].items()}
        return Prediction(probabilities, out_of_fold=scan in self._stored.out_of_fold)


def write_reports(reports: Sequence[Report], cluster: Callable[[], Client], reporter: Reporter) -> None:
    if len(reports) > _FEW_REPORTS:
        failures = cluster().gather(cluster().map(write_report, reports, pure=False))
    else:
        failures = [write_report(report) for report in reports]
    for report, failure in zip(reports, failures, strict=True):
        if failure:
            reporter.say(f"{report.store.id} has no report: {failure.message}")


def write_report(report: Report) -> Failure | None:
    """A page that cannot be made fails its own scan, and leaves the scan's measurements in the tables."""
    try:
        report.store.write_report(_page(report), report.key)
    except Exception as error:
        report.store.write(failure := failure_of("report", error))
        return failure
    return None


def _page(report: Report) -> str:
    store, summary = report.store, Summary.of(report.store, report.member)
    patient, timepoint = report.member.patient, report.member.timepoint
    findings = store.require(FindingsRecord)
    return scan_page(
        ScanFacts(store.id, patient, timepoint, summary.slice_mm, _mask(summary.mask_source, findings), summary.flags),
        findings.measurements,
        Pictures.model_validate_json(store.file("slices").read_bytes()),
        graph=_graph(store) if GraphRecord.name in store.published() else None,
        prediction=report.prediction,
    )


def _mask(source: str, findings: FindingsRecord) -> str:
    """A reader must be able to tell whether disease outside a given mask would have been seen."""
    if findings.mask_completed:
        return f"{source}, with disease added"
    return f"{source}, trusted as it is" if source == GIVEN else source


def _graph(store: ScanStore) -> GraphView:
    *centre, sides = _columns(store, "nodes", "z_mm", "y_mm", "x_mm", "side")
    *ends, weights = _columns(store, "edges", "source", "target", f"{_SHOWN_VECTOR}_weight")
    numbers = {name: side for side, name in SIDE_NAMES.items()}
    return GraphView(
        centres_mm=np.array(centre, np.float64).T,
        sides=np.array([numbers[name] for name in sides], np.uint8),
        edges=np.array(ends, np.intp).T - 1,
        weights=np.array(weights, np.float64),
        vector=_SHOWN_VECTOR,
    )


def _columns(store: ScanStore, table: str, *names: str) -> list[list[Any]]:
    columns = read_rows(table, [store.rows(table)], names).to_pydict()
    return [columns[name] for name in names]
