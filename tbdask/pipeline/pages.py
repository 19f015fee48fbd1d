"""Keeping the reports and the index in step with the records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from tbdask.anatomy.grid import SIDE_NAMES
from tbdask.errors import is_outage
from tbdask.locations import each
from tbdask.pipeline.failures import failure_of
from tbdask.pipeline.flight import Steps, fly
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.tasks import Submitter, Tasks
from tbdask.report import (
    CohortRow,
    GraphView,
    ModelResults,
    Pictures,
    Prediction,
    ScanFacts,
    Study,
    cohort_page,
    scan_page,
)
from tbdask.store.folder import OutputFolder
from tbdask.store.records import Failure, Member, Predictions, key_of
from tbdask.store.scan import ScanStore
from tbdask.store.stages import GIVEN, FindingsRecord, GraphRecord, PicturesRecord
from tbdask.store.summary import Summary
from tbdask.store.tables import read_rows

METHOD_VERSION = 3  # goes up when a report's text or layout changes

_SHOWN_VECTOR = "riesz_mean"
_FEW_REPORTS = 50  # are written in less time than a cluster takes to start


@dataclass(frozen=True)
class Report:
    """What a scan's report takes from the cohort."""

    store: ScanStore
    member: Member
    predicted: tuple[Mapping[str, str], Prediction] | None  # with the keys of the features that it was made from

    def prediction(self, published: Mapping[str, str]) -> Prediction | None:
        return self.predicted[1] if self.predicted and self.predicted[0].items() <= published.items() else None

    def key(self, published: Mapping[str, str]) -> str:
        """Stands for all that the page shows."""
        shown = self.member.patient, self.member.timepoint, self.member.flags
        return key_of(self.store.id, published, shown, self.prediction(published), METHOD_VERSION)

    def is_outdated(self) -> bool:
        """Whether the scan should have a report and has no current one. An older one is deleted."""
        published = self.store.published()
        return PicturesRecord.name in published and not self.store.keep_report(self.key(published))


class Pages:
    """The pages of a folder, by its roster and its predictions as they are when this is made."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder, self._members, self._stored = folder, folder.members(), folder.predictions()
        self._rows = self._stored.by_scan() if self._stored else {}

    def report(self, scan: str) -> Report:
        return Report(self._folder.scan(scan), self._members[scan], self._predicted(scan))

    def all_outdated(self) -> list[Report]:
        reports = [self.report(scan) for scan in self._members]
        return list(compress(reports, each(Report.is_outdated, reports, at=self._folder.root)))

    def write_index(self, summaries: Sequence[Summary]) -> None:
        rows = each(self._row, summaries, at=self._folder.root)
        self._folder.write_index(cohort_page(rows, _model_results(self._stored) if self._stored else None))

    def _row(self, summary: Summary) -> CohortRow:
        report = self.report(summary.scan)
        pictures = report.store.read(PicturesRecord) if summary.measurements else None
        return CohortRow(
            scan=summary.scan,
            status=summary.status,
            message=summary.message,
            flags=summary.flags,
            patient=summary.member.patient,
            timepoint=summary.member.timepoint,
            order=summary.member.order,
            measurements=summary.measurements,
            prediction=report.prediction(summary.published),
            thumbnail=pictures.thumbnail if pictures else None,
            has_report=bool(pictures) and report.store.report.is_file(),
        )

    def _predicted(self, scan: str) -> tuple[Mapping[str, str], Prediction] | None:
        if not (stored := self._stored) or scan not in self._rows:
            return None
        return stored.made_from[scan], Prediction(
            self._rows[scan],
            out_of_fold=scan in stored.out_of_fold,
            in_sample=scan in stored.in_sample,
            reasons=stored.reasons.get(scan, {}),
            unusual=stored.unusual.get(scan, ""),
            is_vote=stored.model == "voting",
            positives=stored.positives,
        )


def _model_results(stored: Predictions) -> ModelResults:
    return ModelResults(
        evaluation=stored.evaluation,
        study=TypeAdapter(Study).validate_python(stored.study) if stored.study else None,
        drivers=stored.drivers,
        feature_sets=stored.feature_sets,
        channel_plots=stored.channel_plots,
    )


def write_reports(reports: Sequence[Report], submitter: Callable[[], Submitter], reporter: Reporter) -> None:
    def note(report: Report, failure: Failure | None) -> None:
        if failure:
            reporter.say(f"{report.store.id} has no report: {failure.message}")

    def on_a_worker(report: Report) -> Steps[None]:
        note(report, (yield [Tasks(submitter(), priority=0)(write_report, report)]).result().value)

    if len(reports) > _FEW_REPORTS:
        fly(submitter().client, [(on_a_worker(report), 0) for report in reports])
    else:
        for report in reports:
            note(report, write_report(report))


def write_report(report: Report) -> Failure | None:
    """A page that cannot be made fails its own scan, and leaves the scan's measurements in the tables."""
    summary = Summary.of(report.store, report.member)
    try:
        report.store.write_report(_page(report, summary), report.key(summary.published))
    except Exception as error:
        if is_outage(error):
            raise
        report.store.write(failure := failure_of("report", error))
        return failure
    return None


def _page(report: Report, summary: Summary) -> str:
    store, patient, timepoint = report.store, report.member.patient, report.member.timepoint
    findings = store.require(FindingsRecord)
    return scan_page(
        ScanFacts(store.id, patient, timepoint, summary.slice_mm, _mask(summary.mask_source, findings), summary.flags),
        findings.measurements,
        Pictures.model_validate_json(store.file("drawings").read_bytes()),
        graph=_graph(store) if GraphRecord.name in summary.published else None,
        prediction=report.prediction(summary.published),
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
