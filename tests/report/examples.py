"""Measurements, volumes and cohorts made by hand, so that the pages are tested apart from the detectors."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from tbdask.anatomy.grid import LEFT, RIGHT, Grid, Volume
from tbdask.findings.results import ZONES, Burden, Findings, Lesion, Measurements, Side, Tissue
from tbdask.models.evaluation import HeldOut, evaluate_models
from tbdask.models.learner import column_names
from tbdask.report import CohortRow, GraphView, Prediction

HOSTILE = ["a b", "a#b", "50%25 ?x=1&y", "Пациент 7", "<b>x", "</script><script>alert(1)", "\"'><!--", "{{ 7*7 }}"]
LESION_MM = (-40.0, 30.0, 70.0)  # high and to the front in the right lung


def burden(lung_ml=2000.0, solid=0.0, glass=0.0, nodules=0.0, cavities=0, cavity_ml=0.0, calcium=0.0):
    air = 100 * cavity_ml / lung_ml
    return Burden(lung_ml, solid + glass + nodules + air, solid, glass, nodules, air, cavities, cavity_ml, calcium)


def side(lung_ml=2000.0, *, zone=None, effusion_ml=0.0, volume_loss=False, **disease):
    """With `zone`, all the disease lies there."""
    dense = {name: 3 * value if name in ("solid", "glass", "nodules") else value for name, value in disease.items()}
    zones = {
        each: burden(lung_ml / 3, **(disease if zone is None else dense if each == zone else {})) for each in ZONES
    }
    return Side(burden(lung_ml, **disease), zones, effusion_ml, volume_loss)


def lesion(kind, on=RIGHT, zone="upper", ml=5.0, mm=24.0, centre_mm=LESION_MM, **more):
    return Lesion(kind, on, zone, centre_mm, ml, mm, -20.0, **more)


CLEAR = side()


def measured(right=CLEAR, left=CLEAR, *lesions, timika=0.0, flags=()):
    sides = {key: lung for key, lung in ((RIGHT, right), (LEFT, left)) if lung}
    return Measurements(sides, lesions, timika, flags)


def worst_measurements():
    """Everything, everywhere, with the longest sentences."""
    disease = {"solid": 11, "glass": 10, "nodules": 9, "cavities": 25, "cavity_ml": 110, "calcium": 12345}
    kinds = "consolidation", "ground_glass", "nodules", "cavity", "effusion", "calcification"
    lesions = [
        lesion(kind, on, "middle", 130 - n, 130 - n, (-40.0 - 5 * n, 0, 70), count=17)
        if kind != "cavity"
        else lesion(kind, on, "middle", 130 - n, 30, (-40.0 - 5 * n, 0, 70), wall_mm=12)
        for kind in kinds
        for on in (RIGHT, LEFT)
        for n in range(25)
    ]
    lungs = [side(1234, zone="middle", effusion_ml=1234, volume_loss=True, **disease)] * 2
    return measured(*lungs, *lesions, timika=128)


def _places(grid):
    return np.ix_(*(o + s * np.arange(n) for o, s, n in zip(grid.origin_mm, grid.spacing_mm, grid.shape, strict=True)))


def _anatomy(grid):
    z, y, x = _places(grid)
    lungs = np.zeros(grid.shape, np.uint8)
    for on, x_mm in ((RIGHT, 70), (LEFT, -70)):
        lungs[((z + 100) / 110) ** 2 + (y / 75) ** 2 + ((x - x_mm) / 55) ** 2 < 1] = on
    ball = sum((axis - centre) ** 2 for axis, centre in zip((z, y, x), LESION_MM, strict=True)) < 15**2
    return lungs, ball


def chest(slice_mm=10.0, noise_hu=0, measurements=None):
    """Two ellipsoids and a ball of 30 mm, with the CT and the findings on different grids."""
    grid = Grid((round(260 / slice_mm), 110, 150), (slice_mm, 2.0, 2.2), (-230.0, -112.0, -160.0))
    lungs, ball = _anatomy(grid)
    hu = np.where((lungs > 0) & ~ball, -850, 40) + np.random.default_rng(0).normal(0, noise_hu, grid.shape)
    own = Grid((77, 54, 88), (3.0, 3.0, 3.0), (-214.0, -80.0, -131.0))
    lungs, ball = _anatomy(own)
    tissue = (ball * Tissue.CONSOLIDATION).astype(np.uint8)
    measurements = measurements or measured(side(zone="upper", solid=2), CLEAR, lesion("consolidation", ml=14, mm=30))
    return Volume(hu.astype(np.int16), grid), Findings(measurements, Volume(lungs, own), tissue)


def graph(nodes=300, edges=1500):
    rng = np.random.default_rng(0)
    centres_mm = rng.uniform(-140, 140, (nodes, 3))
    sides = np.where(centres_mm[:, 2] > 0, RIGHT, LEFT).astype(np.uint8)
    return GraphView(centres_mm, sides, rng.integers(nodes, size=(edges, 2)), rng.uniform(0.01, 1, edges), "riesz_mean")


def large_cohort(count, thumbnail=None):
    """Three scans to a patient. The involved share on the right is the scan's number modulo 50."""
    return [
        CohortRow(
            f"scan-{n}",
            "done",
            patient=f"p{n // 3}",
            timepoint=f"month {6 * (n % 3)}",
            order=n % 3,
            measurements=measured(side(2000 + n % 997, solid=n % 50), side(1800 + n % 701), timika=n % 50 / 2),
            prediction=Prediction({"Cavity": n % 100 / 100}, out_of_fold=n % 2 == 0),
            thumbnail=thumbnail,
            has_report=True,
        )
        for n in range(count)
    ]


def evaluated(names, skills, count=120, challenge=None):
    """Of scans `scan-0` onwards. `skills` has, for each model, how far apart it sets the classes."""
    rng, scans = np.random.default_rng(0), pd.Index([f"scan-{n}" for n in range(count)])
    classes = pd.DataFrame({label: rng.integers(len(own), size=count) for label, own in names.items()}, scans)
    models = {}
    for model, skill in skills.items():
        probabilities, calls = {}, {}
        for label, own in names.items():
            scores = softmax(skill * (skill * np.eye(len(own))[classes[label]] + rng.normal(size=(count, len(own)))), 1)
            columns = column_names(label, own)
            probabilities |= zip(columns, scores.T[-len(columns) :], strict=True)
            calls[label] = scores.argmax(axis=1)
        models[model] = HeldOut(pd.DataFrame(probabilities, scans), pd.DataFrame(calls, scans))
    patients = pd.Series(np.arange(count) // 3, scans)
    return evaluate_models(models, names, classes, patients, patients % 4, 0, challenge)
