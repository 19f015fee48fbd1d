"""The report on a scan and the cohort's index. Values go in and text comes out: nothing here touches a result file."""

from tbdask.report.cohort_page import cohort_page
from tbdask.report.content import (
    CohortRow,
    GraphView,
    ModelResults,
    Pictures,
    Prediction,
    ScanFacts,
    Study,
)
from tbdask.report.pictures import draw_pictures
from tbdask.report.scan_page import scan_page

__all__ = [
    "CohortRow",
    "GraphView",
    "ModelResults",
    "Pictures",
    "Prediction",
    "ScanFacts",
    "Study",
    "cohort_page",
    "draw_pictures",
    "scan_page",
]
