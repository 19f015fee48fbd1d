"""reports/<scan>.html."""

import math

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
        out_of_fold=prediction is not None and prediction.out_of_fold,
    )


def _known(prediction: Prediction | None) -> dict[str, float]:
    values = prediction.probabilities if prediction else {}
    return {label: value for label, value in values.items() if value is not None and math.isfinite(value)}
