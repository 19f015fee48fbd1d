"""index.html. Its rows travel as JSON, and the browser lays out one page of them at a time."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote

from tbdask.anatomy.grid import SIDE_NAMES
from tbdask.findings.results import Side
from tbdask.report.amounts import SPECK_MM3, TRACE_EFFUSION_ML, TRIVIAL_PCT
from tbdask.report.content import CohortRow, ModelResults
from tbdask.report.methods_paragraph import methods_paragraph
from tbdask.report.names import STYLES
from tbdask.report.performance import lay_out_performance
from tbdask.report.rendering import render


class _Measure(NamedTuple):
    key: str
    name: str
    unit: str
    trivial: float | None
    """Less than this is not stressed. None for what is not disease."""
    of: Callable[[Side], float]
    listed: bool = True
    """Whether the table of scans has room for it. A patient's changes show all."""


_MEASURES = (
    _Measure("involved", "Involved", "%", TRIVIAL_PCT, lambda lung: lung.whole.involved_pct),
    _Measure("consolidation", "Consolidation", "%", TRIVIAL_PCT, lambda lung: lung.whole.consolidation_pct, False),
    _Measure("ground_glass", "Ground glass", "%", TRIVIAL_PCT, lambda lung: lung.whole.ground_glass_pct, False),
    _Measure("nodules", "Nodules", "%", TRIVIAL_PCT, lambda lung: lung.whole.nodules_pct, False),
    _Measure("cavities", "Cavities", "", 1, lambda lung: lung.whole.cavity_count),
    _Measure("cavity_air", "Cavity air", "mL", 0.01, lambda lung: lung.whole.cavity_ml),
    _Measure("effusion", "Effusion", "mL", TRACE_EFFUSION_ML, lambda lung: lung.effusion_ml),
    _Measure("calcification", "Calcification", "mm³", SPECK_MM3, lambda lung: lung.whole.calcification_mm3),
    _Measure("lung", "Lung", "mL", None, lambda lung: lung.whole.lung_ml),
)


def cohort_page(rows: Sequence[CohortRow], results: ModelResults | None = None) -> str:
    """One self-contained page, to be saved as UTF-8 beside reports/. The same arguments give the same text."""
    results = results or ModelResults()
    predictions = [row.prediction for row in rows if row.prediction]
    headings = {label: each.heading(label) for each in predictions for label in each.probabilities}
    labels = list(headings)
    measures = [{field: value for field, value in each._asdict().items() if field != "of"} for each in _MEASURES]
    is_vote = any(each.is_vote for each in predictions)
    return render(
        "cohort",
        ("cohort_data.js", "cohort_changes.js", "cohort_table.js"),
        cohort={
            "measures": measures,
            "labels": list(headings.values()),
            "isVote": is_vote,
            "rows": [_packed(row, labels) for row in rows],
        },
        count=len(rows),
        measured=any(row.measurements for row in rows),
        legend=[(style.name, style.colour) for style in STYLES.values()] if any(row.thumbnail for row in rows) else [],
        labels=labels,
        is_vote=is_vote,
        links={row.scan: _link(row) for row in rows if row.has_report},
        **_evaluation(results),
        feature_sets=results.feature_sets,
        channel_plots=results.channel_plots,
    )


def _evaluation(results: ModelResults) -> dict[str, object]:
    evaluation, study = results.evaluation, results.study
    if not evaluation or not evaluation.metrics:
        return {"performance": None, "methods": ""}
    return {
        "performance": lay_out_performance(evaluation, results.drivers, by_site=bool(study and study.scheme == "site")),
        "methods": methods_paragraph(study, evaluation) if study else "",
        "study": study,
    }


def _link(row: CohortRow) -> str:
    return f"reports/{quote(row.scan, safe='', errors='surrogateescape')}.html"


def _packed(row: CohortRow, labels: list[str]) -> list[object]:
    """In the order that cohort_data.js unpacks."""
    probabilities = row.prediction.probabilities if row.prediction else {}
    return [
        row.scan,
        row.status,
        row.message,
        list(dict.fromkeys([*row.flags, *(row.measurements.flags if row.measurements else ())])),
        row.patient,
        row.timepoint,
        None if row.order is None or math.isnan(row.order) else float(row.order),
        _link(row) if row.has_report else None,
        row.thumbnail,
        _short(row.measurements.timika_analogue) if row.measurements else None,
        [_lung(row.measurements.sides.get(side)) for side in SIDE_NAMES] if row.measurements else None,
        [_short(probabilities.get(label), digits=4) for label in labels],
        bool(row.prediction and row.prediction.out_of_fold),
        row.prediction.unusual if row.prediction else "",
    ]


def _lung(lung: Side | None) -> list[float | None] | None:
    """Whether it has lost volume, then `_MEASURES`."""
    return None if lung is None else [int(lung.volume_loss), *(_short(each.of(lung)) for each in _MEASURES)]


def _short(value: float | None, digits: int = 5) -> float | None:
    """Significant digits, so that a small amount does not become 0."""
    if value is None or not math.isfinite(value):
        return None
    rounded = float(f"{value:.{digits}g}")
    return int(rounded) if rounded.is_integer() else rounded
