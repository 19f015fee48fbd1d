"""The benchmark's arithmetic, on cases and rows small enough to score on paper."""

import importlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tbdask import phantom
from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.errors import ScanError
from tbdask.findings.results import Lesion, Tissue

GRID = Grid((10, 10, 20), (10.0, 10.0, 10.0))  # a voxel is 1 mL, and a lung is 1,000
LUNGS = np.broadcast_to(np.repeat(np.uint8([LEFT, RIGHT]), 10), GRID.shape)
CAVITY = Lesion("cavity", RIGHT, "upper", (50.0, 50.0, 153.0), 0.9, 12.0, -990.0, 3.0)


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.fixture
def figures(script):
    module = script("figures")
    return lambda rows: {one.name: one for one in module.case_figures(module.with_all_columns(pd.DataFrame(rows)))}


@pytest.fixture
def score(script, monkeypatch):
    """The right lung holds 200 mL of fluid, 79 of consolidation and a cavity of 1; the left is clear."""
    labels, tissue = np.zeros((2, *GRID.shape), np.uint8)
    labels[:, :2, 10:], tissue[:, :2, 10:] = 1, Tissue.EFFUSION
    labels[5, 2:, 10:], tissue[5, 2:, 10:] = 2, Tissue.CONSOLIDATION
    tissue[5, 5, 15] = Tissue.CAVITY
    truths = (
        phantom.LesionTruth(1, phantom.Lesion("effusion", RIGHT), (45.0, 5.0, 145.0), 200, 0, 0, None),
        phantom.LesionTruth(2, phantom.Lesion("cavity", RIGHT), (50.0, 50.0, 150.0), 80, 1, 12, 3),
    )
    scoring, ct = script("scoring"), Volume(np.zeros(GRID.shape, np.int16), GRID)
    made = scoring.Case(ct, LUNGS, phantom.Implanted(ct, labels, tissue, truths))
    monkeypatch.setattr(scoring, "case", lambda *_: made)
    monkeypatch.setattr(scoring, "untouched", lambda _: (ct, LUNGS))

    def side(involved_pct, effusion_ml):
        whole = SimpleNamespace(involved_pct=involved_pct, ground_glass_pct=0, calcification_mm3=0)
        return SimpleNamespace(whole=whole, effusion_ml=effusion_ml)

    def scored(segment, *cavities):
        measurements = SimpleNamespace(sides={RIGHT: side(12, 170), LEFT: side(1, 5)}, lesions=cavities)
        findings = SimpleNamespace(measurements=measurements, lungs=Volume(LUNGS, GRID))
        monkeypatch.setattr(scoring, "segment_lungs", segment)
        monkeypatch.setattr(scoring, "measure_findings", lambda *_: findings)
        return scoring.score(scoring.Host(0), 0)

    return scored


def missed(figures):
    return {name for name, figure in figures.items() if figure.verdict == "NO"}


def test_a_case_is_scored_as_it_would_be_on_paper(score, figures):
    mask = LUNGS.copy()
    mask[5, 8:, 10:] = 0
    found = figures(score(lambda _: mask, CAVITY))
    expected = {
        "Dice, right: mean": 2 * 980 / 1980,
        "Dice, left: mean": 1,
        "Consolidation in the mask (%)": 100 * 59 / 79,
        "Cavities: sensitivity": 1,
        "Cavities: median air error (%)": 10,
        "False cavities per scan": 0,
        "Effusions: median error (%)": 15,
        "No effusion: most reported (mL)": 5,
        "Involved: mean error (points)": (12 - 100 * 80 / 800 + 1) / 2,
    }
    assert {name: found[name].value for name in expected} == pytest.approx(expected)
    assert missed(found) == {"Consolidation in the mask (%)"}
    assert found["Calcification: AUC"].verdict == "no data"


@pytest.mark.parametrize(
    ("cavities", "sensitivity"),
    [([CAVITY, CAVITY], 1), ([replace(CAVITY, side=LEFT)], 0), ([replace(CAVITY, centre_mm=(50, 50, 160))], 0)],
    ids=["found twice", "other side", "beside the air"],
)
def test_a_cavity_is_matched_once_and_only_in_its_place(score, figures, cavities, sensitivity):
    found = figures(score(lambda _: LUNGS, *cavities))
    assert (found["Cavities: sensitivity"].value, found["False cavities per scan"].value) == (sensitivity, 1)


def test_swapped_sides_are_counted(score, figures):
    assert figures(score(lambda _: 3 - LUNGS))["Sides swapped"].value == 2


def test_a_refused_scan_misses_everything(score, figures):
    def refuse(_):
        raise ScanError("No lungs")

    expected = {"Scans refused", "Dice, right: mean", "Cavities: sensitivity", "Effusions: sensitivity"}
    assert missed(figures(score(refuse))) >= expected


def good_rows():
    side = {"row": "side", "clear": True, "dice": 0.97, "findings_dice": 1, "swapped": False, "true_involved_pct": 10}
    side |= {"involved_pct": 13, "calcified": False, "calcification_mm3": 5}
    calcified = {"calcified": True, "calcification_mm3": 6}
    cavity = {"row": "lesion", "kind": "cavity", "air_mm": 10, "air_ml": 0.5}
    return {
        "case": {"row": "case", "error": "", "cpu_s": 1},
        "right": side | {"side": "right", "true_effusion_ml": 100, "effusion_ml": 81},
        "left": side | {"side": "left", "true_effusion_ml": 0, "effusion_ml": 19} | calcified,
        "cavity": cavity | {"found_air_ml": 0.57, "solid_ml": 10, "solid_in_mask_ml": 9},
        "too small to count": cavity | {"air_mm": 9.9},
    }


@pytest.mark.parametrize(
    ("row", "change", "names"),
    [
        ("case", {}, []),
        ("case", {"error": "No lungs"}, ["Scans refused"]),
        ("left", {"dice": 0.969}, ["Dice, left: mean"]),
        ("left", {"swapped": True}, ["Sides swapped"]),
        ("left", {"effusion_ml": 20}, ["No effusion: most reported (mL)"]),
        ("left", {"involved_pct": 6.9}, ["Involved: mean error (points)"]),
        ("left", {"calcification_mm3": 5}, ["Calcification: AUC"]),
        ("right", {"effusion_ml": 121}, ["Effusions: median error (%)"]),
        ("right", {"effusion_ml": 19}, ["Effusions: sensitivity", "Effusions: median error (%)"]),
        ("cavity", {"solid_in_mask_ml": 8.9}, ["Consolidation in the mask (%)"]),
        ("cavity", {"found_air_ml": 0.42}, ["Cavities: median air error (%)"]),
        ("too small to count", {"air_mm": 10}, ["Cavities: sensitivity"]),
        ("too small to count", {"row": "false_cavity", "kind": None}, ["False cavities per scan"]),
    ],
)
def test_each_target_says_no_when_it_is_missed(figures, row, change, names):
    rows = good_rows()
    rows[row] |= change
    assert missed(figures(rows.values())) == set(names)
