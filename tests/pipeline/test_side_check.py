from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.findings.results import Burden, Measurements, Side
from tbdask.inputs.labels.classes import to_classes
from tbdask.inputs.labels.sides import sided_labels, swap_sides
from tbdask.pipeline.side_check import judge_sides

HEALTHY = Burden(2000, 0, 0, 0, 0, 0, 0, 0, 0)
LEFT_ONLY = np.arange(40) % 2
RIGHT_ONLY = 1 - LEFT_ONLY


def table(**columns):
    return pd.DataFrame({name: to_classes(pd.Series(cells).astype(str)) for name, cells in columns.items()})


def judge(targets, left, right, patients=None):
    """`left` and `right` are how much of each scan's lungs is involved, and their cavities."""

    def side(amount):
        return Side(replace(HEALTHY, involved_pct=amount, cavity_ml=amount), {}, 0, volume_loss=False)

    amounts = enumerate(zip(left, right, strict=True))
    found = {scan: Measurements({LEFT: side(one), RIGHT: side(other)}, (), 0, ()) for scan, (one, other) in amounts}
    return judge_sides(sided_labels(targets), found, pd.Series(targets.index if patients is None else patients))


@pytest.mark.parametrize(
    "columns",
    [
        {"CTR_LeftLungAffected": LEFT_ONLY, "CTR_RightLungAffected": RIGHT_ONLY},
        {"CavernsRight": RIGHT_ONLY, "CavernsLeft": LEFT_ONLY},
        {"cavity_L": np.where(LEFT_ONLY, "present", "absent"), "Cavity R": np.where(RIGHT_ONLY, "yes", "no")},
        {"left lung score": LEFT_ONLY * 3, "right lung score": RIGHT_ONLY * 2},
        {"Affected side": ["both", *np.where(LEFT_ONLY, "Left", "right")[1:]]},
    ],
)
def test_swapped_labels_are_caught_and_swapping_mends_them(columns):
    targets = table(**columns)
    assert not judge(targets, LEFT_ONLY, RIGHT_ONLY).opposite
    assert judge(targets, RIGHT_ONLY, LEFT_ONLY).opposite
    swapped, _ = swap_sides(targets)
    assert list(swapped) == list(targets)
    assert not judge(swapped, RIGHT_ONLY, LEFT_ONLY).opposite
    assert judge(swapped, LEFT_ONLY, RIGHT_ONLY).opposite


@pytest.mark.parametrize(
    "columns",
    [
        {"LeftLungNormal": RIGHT_ONLY, "RightLungNormal": LEFT_ONLY},
        {"left unaffected": RIGHT_ONLY, "right unaffected": LEFT_ONLY},
        {"CavernsLeft": 2 - LEFT_ONLY, "CavernsRight": 2 - RIGHT_ONLY},
    ],
)
def test_true_labels_whose_higher_class_is_health_pass(columns):
    assert not judge(table(**columns), LEFT_ONLY, RIGHT_ONLY).opposite


def test_a_patient_votes_once_and_sixteen_are_the_fewest():
    targets = table(CavernsLeft=RIGHT_ONLY, CavernsRight=LEFT_ONLY)
    assert not judge(targets, LEFT_ONLY, RIGHT_ONLY, patients=np.arange(40) % 14).opposite
    verdict = judge(targets, LEFT_ONLY, RIGHT_ONLY, patients=np.arange(40) % 16)
    assert verdict.opposite
    assert "in 0 of 16 patients" in verdict.evidence
    assert "--label-sides swapped" in verdict.advice


def test_swapping_all_is_not_advised_where_some_labels_fit():
    targets = table(CavernsLeft=RIGHT_ONLY, CavernsRight=LEFT_ONLY, LeftAffected=LEFT_ONLY, RightAffected=RIGHT_ONLY)
    verdict = judge(targets, LEFT_ONLY, RIGHT_ONLY)
    assert verdict.opposite
    assert verdict.advice.startswith("Only CavernsLeft and CavernsRight seem swapped")


@pytest.mark.parametrize(("signal", "bias", "alarms"), [(0, 0, 0), (0, 3, 0), (0.5, 3, 0), (2, 0, 0), (-2, 0, 100)])
def test_only_swapped_cohorts_raise_the_alarm(signal, bias, alarms):
    """Most disease is on the right, as in TB, while a `bias` makes the left measure worse."""
    raised = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        left, right = (rng.random((2, 218)) < [[0.5], [0.8]]).astype(int)
        measured = rng.normal([signal * left + bias, signal * right])
        raised += judge(table(LeftLungAffected=left, RightLungAffected=right), *measured).opposite
    assert raised == alarms


def test_a_label_without_a_partner_changes_its_name_and_others_stay():
    targets = table(CavernsLeft=LEFT_ONLY, RIF_R=LEFT_ONLY, Upright=LEFT_ONLY)
    swapped, note = swap_sides(targets)
    pd.testing.assert_frame_equal(swapped, targets.rename(columns={"CavernsLeft": "CavernsRight"}))
    assert note == "Left and right were swapped: CavernsRight is the table's CavernsLeft."
