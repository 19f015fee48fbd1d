"""The implanted cohort's labels: their prevalences, and that each follows what was planted."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohort_hosts import mirrored
from benchmarks.cohort_labels import Plan, label_table, plan_cohort, planned_chest, planned_lesions, truth_of
from tbdask import phantom
from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.findings.results import Tissue

IMAGECLEF = {
    "SVR_Severity": 107, "CTR_LeftLungAffected": 156, "CTR_RightLungAffected": 177, "CTR_LungCapacityDecrease": 64,
    "CTR_Calcification": 28, "CTR_Pleurisy": 16, "CTR_Caverns": 89,
}  # fmt: skip
KINDS = {"CTR_Calcification": "calcification", "CTR_Pleurisy": "effusion", "CTR_Caverns": "cavity"}


@pytest.fixture(scope="module")
def host():
    chest = phantom.simulate_chest(0, spacing_mm=(4.0, 4.0, 4.0))
    return chest.ct, chest.lungs


def unpainted_truth(plan, rng):
    lesions = planned_lesions(plan, {RIGHT: 2000, LEFT: 1800}, rng)
    sides = {lesion.side for lesion in lesions if lesion.kind != "bulla"}
    return {
        "Filename": "", "host": plan.host, "difficulty": plan.difficulty, "involved_percent": rng.uniform(0, 30),
        "left_lesions_ml": LEFT in sides, "right_lesions_ml": RIGHT in sides,
        "left_lost_share": 0, "right_lost_share": 0.3 * plan.shrunken,
    } | {f"{kind}_ml": sum(lesion.kind == kind for lesion in lesions) for kind in KINDS.values()}  # fmt: skip


@pytest.mark.parametrize("seed", range(2))
def test_labels_have_imageclefs_counts_and_tell_nothing_of_the_host(seed):
    rng = np.random.default_rng(seed)
    truths = pd.DataFrame([unpainted_truth(plan, rng) for plan in plan_cohort("abc", 218, seed)])
    table = label_table(truths, seed)
    positive = table[list(IMAGECLEF)].isin([1, "HIGH"])
    assert positive.sum().to_dict() == IMAGECLEF
    for host, own in positive.groupby(table.host):
        assert (own.sum() - positive.mean() * len(own)).abs().max() <= 1, host
    assert table.difficulty.value_counts().between(72, 74).all()
    high = positive.SVR_Severity
    assert truths.involved_percent[high].mean() > truths.involved_percent[~high].mean() + 8


@pytest.mark.parametrize(
    ("side", "kinds"), [(LEFT, ()), (RIGHT, ("cavity",)), (LEFT, ("effusion",)), (RIGHT, ("calcification",))]
)
def test_labels_follow_the_painted_voxels(host, side, kinds):
    rng, plan = np.random.default_rng(0), Plan("a", 0, (side,), frozenset(kinds), shrunken=False)
    (ct, lungs), lost = planned_chest(plan, host, rng)
    lesions = planned_lesions(plan, {RIGHT: 2000, LEFT: 1800}, rng)
    ill = phantom.implant_lesions(ct, lungs, lesions, rng, look=phantom.Look(0.7, 15))
    truth = {"Filename": "", "host": "a", "difficulty": plan.difficulty, **truth_of(ill, lungs, lost)}
    row = label_table(pd.DataFrame([truth]), 0).iloc[0]
    assert set(np.unique(lungs[ill.tissue > 0])) == {side}
    assert (row.CTR_LeftLungAffected, row.CTR_RightLungAffected) == (side == LEFT, side == RIGHT)
    assert not row.CTR_LungCapacityDecrease
    for label, kind in KINDS.items():
        assert row[label] == (ill.tissue == Tissue[kind.upper()]).any() == (kind in kinds)


@pytest.mark.parametrize("variant", range(3))
def test_a_shrunken_lung_loses_the_share_recorded(host, variant):
    plans = (Plan("a", variant, (LEFT,), frozenset(), shrunken) for shrunken in (False, True))
    ((_, whole), _), ((_, shrunk), lost) = (planned_chest(plan, host, np.random.default_rng(variant)) for plan in plans)
    assert lost[LEFT] >= 0.15
    for side in (RIGHT, LEFT):
        assert 1 - np.sum(shrunk == side) / np.sum(whole == side) == pytest.approx(lost[side], abs=0.03)


@pytest.mark.parametrize(("clear", "diseased"), [(RIGHT, LEFT), (LEFT, RIGHT)])
def test_mirroring_keeps_only_the_clear_lung(host, clear, diseased):
    ct, lungs = host
    opaque = type(ct)(np.where(lungs == diseased, 40, ct.voxels).astype(np.int16), ct.grid)
    chest, sides = mirrored(opaque, lungs, clear)
    for side in (RIGHT, LEFT):
        assert chest.voxels[sides == side].mean() == pytest.approx(ct.voxels[lungs == clear].mean(), abs=10)
