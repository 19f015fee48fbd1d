import numpy as np
import pytest

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.phantom import DIFFICULTIES, draw_lesions, implant_lesions, simulate_chest

KINDS = ["effusion", "cavity", "bulla", "calcification", "consolidation", "ground_glass", "nodules"]


def drawn(difficulty, lung_ml=2500, count=200):
    return [draw_lesions(np.random.default_rng(seed), {LEFT: lung_ml}, difficulty) for seed in range(count)]


def of_kind(kind, cases):
    return [lesion for case in cases for lesion in case if lesion.kind == kind]


@pytest.fixture(scope="module")
def chest():
    return simulate_chest(1, spacing_mm=(3, 2, 2), scale=0.8)


def implanted(chest, seed, difficulty):
    rng = np.random.default_rng(seed)
    lung_ml = {side: np.count_nonzero(chest.lungs == side) * chest.ct.grid.voxel_ml for side in (RIGHT, LEFT)}
    return implant_lesions(chest.ct, chest.lungs, draw_lesions(rng, lung_ml, difficulty), rng)


@pytest.mark.parametrize("difficulty", DIFFICULTIES)
def test_drawn_cases_hold_each_kind_only_sometimes_and_an_effusion_first(difficulty):
    cases = drawn(difficulty)
    assert 10 < cases.count([]) < 35
    assert {lesion.side for case in cases for lesion in case} == {LEFT}
    for kind in KINDS:
        assert 15 < sum(any(lesion.kind == kind for lesion in case) for case in cases) < 150
    assert not of_kind("effusion", [case[1:] for case in cases])


def test_cavities_span_walls_of_2_to_12_mm_and_every_trait():
    cavities = of_kind("cavity", drawn("hard"))
    walls_mm = [cavity.wall_mm for cavity in cavities]
    assert 2 <= min(walls_mm) < 2.2
    assert 11 < max(walls_mm) <= 12
    assert {cavity.placement for cavity in cavities} == {"deep", "costal", "apical", "mediastinal", "diaphragmatic"}
    assert len({(cavity.bronchi, cavity.fluid_share > 0, cavity.within_ml > 0) for cavity in cavities}) == 8


def test_harder_cases_have_more_pleural_lesions_and_fainter_calcium():
    cases = [drawn(difficulty) for difficulty in DIFFICULTIES]
    pleural = [np.mean([lesion.placement != "deep" for lesion in of_kind("cavity", own)]) for own in cases]
    easy_hu, medium_hu, hard_hu = (min(lesion.hu for lesion in of_kind("calcification", own)) for own in cases)
    assert pleural == pytest.approx([0.2, 0.55, 0.85], abs=0.1)
    assert easy_hu > medium_hu > hard_hu >= 200


def test_a_small_lung_gets_lesions_that_fit():
    cases = drawn("hard", lung_ml=500)
    most_ml = {kind: max(lesion.volume_ml for lesion in of_kind(kind, cases)) for kind in ("effusion", "consolidation")}
    assert most_ml == {"effusion": 200, "consolidation": 125}


@pytest.mark.parametrize(("seed", "difficulty"), list(enumerate(DIFFICULTIES)))
def test_a_whole_case_keeps_each_lesion_in_its_lung_and_of_its_volume(chest, seed, difficulty):
    ill = implanted(chest, seed, difficulty)
    assert len(ill.lesions) > 3
    assert not ill.tissue[ill.labels == 0].any()
    for truth in ill.lesions:
        own = ill.labels == truth.label
        assert set(chest.lungs[own]) == {truth.side}
        assert own.sum() * chest.ct.grid.voxel_ml == pytest.approx(truth.volume_ml, rel=0.1, abs=0.2)


def test_a_seed_gives_one_case_and_another_seed_another(chest):
    first, again, other = (implanted(chest, seed, "hard") for seed in (2, 2, 4))
    np.testing.assert_array_equal(first.ct.voxels, again.ct.voxels)
    assert first.lesions == again.lesions
    assert (first.tissue != other.tissue).sum() > 0.5 * np.count_nonzero(first.tissue)


def test_a_seeds_case_is_the_one_that_the_benchmark_was_measured_on(chest):
    """A record, not a truth. If it has to change, so does every figure that rests on implanted lesions."""
    ill = implanted(chest, 16, "hard")
    assert {truth.kind for truth in ill.lesions} == set(KINDS)
    assert np.bincount(ill.tissue.ravel())[1:] == pytest.approx([34201, 1355, 192, 3506, 44812, 15], rel=0.002, abs=2)
    assert ill.lesions[-1].centre_mm == pytest.approx((-151.35, 6.3, 48.79), abs=0.1)
    assert ill.ct.voxels[ill.labels > 0].mean() == pytest.approx(-36.7, abs=0.5)
