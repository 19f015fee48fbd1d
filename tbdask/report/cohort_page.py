"""index.html."""

from collections.abc import Sequence

from tbdask.report.content import CohortRow, MetricsTable


def cohort_page(rows: Sequence[CohortRow], *, metrics: MetricsTable | None = None) -> str:
    """One self-contained page, to be saved as UTF-8 beside reports/. The same arguments give the same text."""
    return f"<!doctype html><title>{len(rows)} scans</title>"
