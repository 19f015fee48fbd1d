"""What each kind of lesion is called and how it is coloured, on every page."""

from typing import NamedTuple

from tbdask.findings.results import Kind, Tissue


class Style(NamedTuple):
    tissue: Tissue
    name: str
    colour: str


# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
LUNG_COLOUR = "#009e73"
STYLES: dict[Kind, Style] = {
    "cavity": Style(Tissue.CAVITY, "Cavity", "#cc79a7"),
    "consolidation": Style(Tissue.CONSOLIDATION, "Consolidation or mass", "#e69f00"),
    "effusion": Style(Tissue.EFFUSION, "Effusion", "#0072b2"),
    "nodules": Style(Tissue.NODULES, "Nodules", "#f0e442"),
    "calcification": Style(Tissue.CALCIFICATION, "Calcification", "#d55e00"),
    "ground_glass": Style(Tissue.GROUND_GLASS, "Ground glass", "#56b4e9"),
}
"""In the order in which a report gives them room."""
