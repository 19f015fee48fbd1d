"""reports/<scan>.html."""

from html import escape

from tbdask.findings.results import Measurements
from tbdask.report.content import GraphView, Pictures, Prediction, ScanFacts


def scan_page(
    facts: ScanFacts,
    measurements: Measurements,
    pictures: Pictures,
    *,
    graph: GraphView | None = None,
    prediction: Prediction | None = None,
) -> str:
    """One self-contained page, to be saved as UTF-8. The same arguments give the same text."""
    return f"<!doctype html><title>{escape(facts.scan)}</title>"
