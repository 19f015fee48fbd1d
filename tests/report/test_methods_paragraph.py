import functools
import re
from itertools import combinations

import pytest

from tbdask.job import Job
from tbdask.report import Study
from tbdask.report.methods_paragraph import methods_paragraph
from tests.report.examples import evaluated

MODELS = "default", "svm", "graph-cnn", "voting"
BASELINES = "clinical-baseline", "acquisition-baseline"


@functools.cache
def everything(classes):
    return evaluated({"TB": tuple("abc")[:classes]}, dict.fromkeys([*MODELS, *BASELINES], 1), count=24)


def paragraph(*models, classes=2, settings=None, **facts):
    found = everything(classes)
    kept = {
        "models": [row for row in found.models if row.model in models],
        "differences": found.differences if len(models) > 1 else (),
    }
    return methods_paragraph(Study(Job(**settings or {}), 1200, 800, "1.2", **facts), found.model_copy(update=kept))


@pytest.mark.parametrize("models", [some for count in (1, 2, 3, 4) for some in combinations(MODELS, count)])
def test_only_what_the_models_used_is_named(models):
    text = paragraph(*models, clinical=["age"])
    for phrase, users in {
        "stacked": ["default"],
        "(age)": ["default"],
        "support vector machine": ["svm"],
        "convolutional": ["graph-cnn"],
        "naive Bayes": ["voting"],
        "supervoxels": ["default", "svm", "graph-cnn"],
        "204 values": ["default", "svm"],
        "baseline": [],
        "pretrained": [],
        "blurred": [],
    }.items():
        assert (phrase in text) == any(model in users for model in models), phrase
    assert ("paired" in text) == (len(models) > 1)
    assert text.startswith("We analysed 1,200 chest CT scans of 800 patients with tbdask 1.2. ")
    assert not re.search(r"None|  |\(\)|\.\.|\. [a-z]| [.,;]", text)


def test_the_settings_are_stated():
    settings = {
        "features": "graph,slices,deep",
        "common_slice_mm": 2.5,
        "seed": 7,
        "graph": {"supervoxel_mm": 20},
        "slices": {"view": "whole"},
        "deep": {"fine_tune": True, "epochs": 12},
        "graph_cnn": {"embedding": "node2vec", "channels": [2, 4]},
        "voting": {"fuse": "lbp,deep", "vote": "hard", "weights": [2, 1, 1]},
    }
    text = paragraph("graph-cnn", "voting", settings=settings, mask_sources=["lungmask 0a1b", "given"])
    stated = (
        "2.5 mm|seed 7|20 mm apart|whole axial|fine-tuned|12 epochs|vgg19|node2vec|numbers 2 and 4|"
        "hard vote (weights 2, 1 and 1)|supplied with the scans or made by the lungmask network"
    )
    assert [phrase for phrase in stated.split("|") if phrase not in text] == []
    assert not re.search("Haralick|32-bin|frozen|segmenter|projections", text)


def test_each_scheme_is_told_apart():
    assert "stratified 4-fold" in paragraph("svm")  # as many as were made, not as were asked for
    assert "leave-one-site-out cross-validation over 2 sites (A and B)" in paragraph("svm", scheme="site", sites="AB")
    external = paragraph("svm", scheme="external", left_out=12)
    assert "without refitting. We left out 12 further scans" in external
    assert "held-out fold" not in external


def test_only_the_baselines_and_scores_that_exist_are_named():
    both = paragraph("svm", *BASELINES, clinical=["age", "sex"])
    assert "only the clinical variables (age and sex), and another only the acquisition" in both
    assert "sensitivity" in both
    assert not re.search("clinical|sensitivity|threshold", paragraph("svm", BASELINES[1], classes=3))


@pytest.mark.parametrize(
    ("features", "named", "unnamed"),
    [
        (("findings",), "fixed rules|mask left out|regressions on the measurements[.]", "blurred|ridge|projections"),
        (("slices", "deep"), "blurred|projections|32-bin|scores of the slice and deep features", "rules|supervoxels"),
    ],
)
def test_the_default_model_is_described_by_its_features(monkeypatch, features, named, unnamed):
    monkeypatch.setattr(Job, "learns_from", lambda *_: features)
    text = paragraph("default", settings={"common_slice_mm": 3}, mask_sources=["given"]).lower()
    assert [phrase for phrase in named.split("|") if not re.search(phrase, text)] == []
    assert not re.search(unnamed, text)


@pytest.mark.parametrize(
    ("labels", "stacked", "sided"),
    [(["TB"], False, False), (["TB", "HIV"], True, False), (["CavernsLeft", "CavernsRight"], True, True)],
)
def test_the_default_model_is_described_by_its_labels(labels, stacked, sided):
    found = evaluated(dict.fromkeys(labels, ("no", "yes")), {"default": 1}, count=24)
    text = methods_paragraph(Study(Job(), 24, 24, "1.2", has_sided_labels=sided), found)
    assert ("predictions of the others" in text, "a sample per lung" in text) == (stacked, sided)
