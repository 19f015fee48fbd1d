import pickle

import numpy as np
import pandas as pd
import pytest

from tbdask.models.default import profiles_by_scan
from tbdask.models.default.findings import finding_phrase, readings, usual_shares
from tests.models.simulated_tables import simulate

EVEN = np.array([0.5, 0.5])


def test_a_lung_is_pooled_by_size_and_zone_without_its_slivers():
    rows = {"z_mm": [0, 10, 50, 90, 95], "pixels": [100, 300, 100, 100, 1], "f": np.array([1, 5, 2, 8, 99]) ** 3}
    profile = profiles_by_scan({"slices": pd.DataFrame({"scan": "a", "side": "left", "slice": range(5), **rows})})["a"]
    right, left = profile.textures["slices"]
    assert np.isnan(right).all()
    assert left == pytest.approx([8, 1, 26 / 6, 4, 2, 8])


def test_slices_of_both_lungs_describe_the_whole_scan():
    rows = pd.DataFrame({"scan": "a", "side": "both", "z_mm": [0.0], "pixels": 9, "f": 8.0})
    assert profiles_by_scan({"slices": rows})["a"].textures["slices"].tolist() == [[2.0] * 6]


def test_deep_activations_are_pooled_by_channel():
    values = np.random.default_rng(0).random((5, 512, 49)).astype(np.float16)
    rows = pd.DataFrame({"scan": "a", "slice": range(5), "z_mm": 0.0, "deep": list(values.reshape(5, -1))})
    profile, channels = profiles_by_scan({"deep": rows})["a"], values.sum(axis=2, dtype=np.float64)
    assert profile.textures["deep"][0] == pytest.approx(np.r_[channels.mean(axis=0), channels.max(axis=0)], rel=1e-5)
    assert len(pickle.dumps(profile)) < 5000


def test_a_profile_depends_on_neither_other_scans_nor_the_order_of_rows():
    frames = simulate(5, 0).frames
    together = profiles_by_scan({table: rows.sample(frac=1, random_state=0) for table, rows in frames.items()})["s0002"]
    alone = profiles_by_scan({table: rows[rows["scan"] == "s0002"] for table, rows in frames.items()})["s0002"]
    assert together.records == alone.records
    np.testing.assert_equal(together.textures, alone.textures)


def test_a_lung_that_was_not_found_is_destroyed_and_a_scan_without_measurements_is_unknown():
    measures, record = ["lung_ml", "involved_pct", "deficit_pct", "cavity_ml"], {"lung_ml_right": 2000.0}
    destroyed, unknown = readings([record, {}], measures, EVEN)
    np.testing.assert_equal(destroyed[1], [0, 100, 100, np.nan])
    assert np.isnan(unknown).all()
    assert finding_phrase("involved_pct", record, EVEN, [1]) == "no aerated left lung"


def test_an_effusion_takes_volume_from_a_lung_but_not_from_its_hemithorax():
    normal = {"lung_ml_right": 2750.0, "lung_ml_left": 2250.0}
    shares = usual_shares([normal, normal, fluid := normal | {"lung_ml_left": 1800.0, "effusion_ml_left": 450.0}])
    found = readings([normal, fluid], ["deficit_pct", "shrinkage_pct"], shares)
    assert found == pytest.approx(np.array([[[0, 0], [0, 0]], [[0, 0], [20, 0]]]))


@pytest.mark.parametrize(
    ("right", "left", "lungs", "phrase"),
    [
        (0.0, 12.3, [0, 1], "cavity air 12 mL, left"),
        (0.42, 1200.0, [0, 1], "cavity air 0.42 mL right, 1,200 mL left"),
        (0.0, 0.0, [0, 1], "no cavity air"),
        (0.0, 12.3, [0], "no cavity air, right"),
    ],
)
def test_phrases(right, left, lungs, phrase):
    assert finding_phrase("cavity_ml", {"cavity_ml_right": right, "cavity_ml_left": left}, EVEN, lungs) == phrase
