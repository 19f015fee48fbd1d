"""Pictures against a chest whose only lesion lies high and to the front in the right lung."""

import base64
import io

import numpy as np
import pytest
from PIL import Image, ImageColor
from scipy import ndimage

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.report import GraphView, Pictures, draw_pictures
from tbdask.report.graph_drawing import draw_graph
from tbdask.report.names import STYLES
from tests.report.examples import chest, graph

ORANGE = ImageColor.getrgb(STYLES["consolidation"].colour)


def pixels(uri, mode):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))).convert(mode), int)


def place(mask):
    """The centre, as shares of the way down and across."""
    return (np.argwhere(mask).mean(axis=0) + 0.5) / mask.shape


def ball_in(grey_uri):
    lung = ndimage.binary_opening(pixels(grey_uri, "L") < 150)
    return ndimage.binary_fill_holes(lung) & ~lung


@pytest.mark.parametrize("plane", ["axial", "coronal"])
def test_the_right_is_on_the_left_and_the_head_or_front_on_top_and_outlines_lie_on_their_lesion(pictures, plane):
    shown = pictures.coronal if plane == "coronal" else next(key for key in pictures.key_slices if key.lesions)
    ball = ball_in(shown.grey)
    down, across = place(ball)
    assert down < 0.4
    assert across < 0.3
    outline = (pixels(shown.outlines, "RGB") == ORANGE).all(axis=2)
    np.testing.assert_allclose(place(outline), (down, across), atol=0.01)


def test_thick_slices_keep_their_true_proportions(pictures):
    height_px, width_px = pixels(pictures.coronal.grey, "L").shape
    height_mm, _, width_mm = pictures.extent_mm
    assert height_px / width_px == pytest.approx(height_mm / width_mm, rel=0.01)
    spans_mm = np.ptp(np.argwhere(ball_in(pictures.coronal.grey)), axis=0) * width_mm / width_px
    np.testing.assert_allclose(spans_mm, 30, atol=4)


def test_the_thumbnail_shows_the_lesion_on_the_same_side(pictures):
    down, across = place(np.abs(pixels(pictures.thumbnail, "RGB") - ORANGE).max(axis=2) < 70)
    assert down < 0.4
    assert across < 0.3
    assert len(pictures.thumbnail) < 1500


def test_noise_costs_slices_and_not_bytes():
    noisy = draw_pictures(*chest(slice_mm=2, noise_hu=300))
    assert len(noisy.model_dump_json()) < 1_300_000
    assert 10 < len(noisy.stack) < 64
    assert {key.position_mm for key in noisy.key_slices} <= {each.position_mm for each in noisy.stack}
    assert Pictures.model_validate_json(noisy.model_dump_json()) == noisy


def test_the_graph_is_seen_from_the_front_with_its_heaviest_edge_darkest():
    centres_mm = np.array([[100.0, 0, 80], [0, 0, 80], [100, 0, -80], [0, 0, -80]])
    sides = np.array([RIGHT, RIGHT, LEFT, LEFT], np.uint8)
    drawing = draw_graph(GraphView(centres_mm, sides, np.array([[0, 1], [2, 3], [0, 2]]), np.array([2, 0.1, np.nan])))
    assert [stroke.path for stroke in drawing.strokes] == ["M168 8l0 100", *[""] * 7, "M8 8l0 100"]
    assert sum(ImageColor.getrgb(drawing.strokes[-1].colour)) < sum(ImageColor.getrgb(drawing.strokes[0].colour))
    assert drawing.ticks == ["0", "1", "2"]


@pytest.mark.parametrize(("side", "path"), [(RIGHT, "M8 8l100 0"), (LEFT, "M108 8l100 0")])
def test_a_lone_lung_keeps_to_its_half_of_the_graph(side, path):
    centres_mm = np.array([[0.0, 0, 50], [0, 0, -50]])
    drawing = draw_graph(GraphView(centres_mm, np.full(2, side, np.uint8), np.array([[0, 1]]), np.ones(1)))
    assert (drawing.strokes[-1].path, drawing.width_mm) == (path, 216)


def test_a_graph_without_edges_is_left_out_and_a_huge_one_is_thinned():
    assert draw_graph(graph(edges=0)) is None
    drawing = draw_graph(graph(edges=30_000))
    assert sum(stroke.path.count("M") for stroke in drawing.strokes) == drawing.drawn_edges == 10_000
    assert not drawing.strokes[0].path
