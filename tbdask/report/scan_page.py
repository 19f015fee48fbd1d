"""reports/<scan>.html."""

import math
from collections.abc import Sequence

from tbdask.findings.results import Measurements
from tbdask.report import sentences, tables
from tbdask.report.content import GraphView, Pictures, Prediction, ScanFacts
from tbdask.report.graph_drawing import draw_graph
from tbdask.report.impression import impression
from tbdask.report.names import LUNG_COLOUR, STYLES
from tbdask.report.painting import WINDOWS_HU
from tbdask.report.rendering import render


def scan_page(
    facts: ScanFacts,
    measurements: Measurements,
    pictures: Pictures,
    *,
    graph: GraphView | None = None,
    prediction: Prediction | None = None,
) -> str:
    """One self-contained page, to be saved as UTF-8. The same arguments give the same text."""
    return render(
        "scan",
        ("scan.js",),
        facts=facts,
        flags=list(dict.fromkeys([*facts.flags, *measurements.flags])),
        measurements=measurements,
        impression=impression(measurements),
        findings=sentences.findings(measurements),
        sides=tables.side_rows(measurements),
        lesions=tables.lesion_rows(measurements, pictures),
        pictures=pictures,
        figures=tables.figures(measurements, pictures),
        levels=tables.level_labels(pictures),
        windows=WINDOWS_HU,
        legend=[("Lung", LUNG_COLOUR), *((style.name, style.colour) for style in STYLES.values())],
        graph=draw_graph(graph) if graph else None,
        probabilities=_known(prediction),
        reasons=_reasons(prediction),
        prediction=prediction,
    )


def _known(prediction: Prediction | None) -> dict[str, float]:
    values = prediction.probabilities if prediction else {}
    return {label: value for label, value in values.items() if value is not None and math.isfinite(value)}


def _reasons(prediction: Prediction | None) -> dict[str, Sequence[tuple[str, float]]]:
    """By column. Those of a label with several classes go to the likeliest."""
    known, placed = _known(prediction), {}
    for label, reasons in prediction.reasons.items() if prediction else ():
        columns = [label] if label in known else [column for column in known if column.startswith(f"{label}=")]
        if columns and reasons:
            placed[max(columns, key=known.__getitem__)] = reasons
    return placed
