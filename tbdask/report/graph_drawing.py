"""The lung graph seen from the front, as strokes for an SVG."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.report.content import GraphView

# From light to dark, so that the order survives colour blindness and a grey printer.
_COLOURS = ("#f3dfa2", "#f5c680", "#f2a765", "#e88556", "#d56356", "#b4475f", "#8a3366", "#5a265f", "#281b47")
_MOST_EDGES = 10_000  # each costs 14 bytes
_MARGIN_MM = 8


class Stroke(NamedTuple):
    colour: str
    width_mm: float
    path: str


@dataclass(frozen=True)
class GraphDrawing:
    width_mm: int
    height_mm: int
    strokes: list[Stroke]
    """One per colour. The heaviest edges come last, and so lie on top."""
    ticks: list[str]
    """The weights at the start, middle and end of the colour bar."""
    nodes: int
    edges: int
    drawn_edges: int
    vector: str


def draw_graph(graph: GraphView) -> GraphDrawing | None:
    """None if it has no edge to draw."""
    usable = np.flatnonzero(np.isfinite(graph.weights))
    if not len(usable):
        return None
    turned_mm = -graph.centres_mm[:, [2, 0]]  # the patient's right to the left, and the head up
    near_mm, far_mm = turned_mm.min(axis=0), turned_mm.max(axis=0)
    # A side without nodes keeps its room, or a lone lung would lie under both the R and the L.
    room_mm = far_mm[0] - near_mm[0]
    near_mm[0] -= room_mm * (RIGHT not in graph.sides)
    far_mm[0] += room_mm * (LEFT not in graph.sides)
    points = np.rint(turned_mm - near_mm + _MARGIN_MM).astype(int)
    kept = usable[np.argsort(graph.weights[usable])]
    weights = graph.weights[kept]
    top = max(float(weights[-1 - len(weights) // 200]), 1e-9)  # a few extremes would flatten the rest
    shades = (len(_COLOURS) * weights / top).astype(int).clip(0, len(_COLOURS) - 1)
    ends, shades = points[graph.edges[kept[-_MOST_EDGES:]]], shades[-_MOST_EDGES:]
    strokes = [
        Stroke(colour, round(0.5 + shade**2 / 56, 2), _path(ends[shades == shade]))
        for shade, colour in enumerate(_COLOURS)
    ]
    width_mm, height_mm = np.rint(far_mm - near_mm + 2 * _MARGIN_MM).astype(int).tolist()
    ticks = [f"{weight:.2g}" for weight in (0, top / 2, top)]
    return GraphDrawing(width_mm, height_mm, strokes, ticks, len(points), len(graph.edges), len(ends), graph.vector)


def _path(ends: NDArray[np.intp]) -> str:
    numbers = np.concatenate([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
    return "M%d %dl%d %d" * len(ends) % tuple(numbers.ravel().tolist())
