"""Which lesions, block and planes a report shows."""

from dataclasses import replace

import numpy as np
import pytest

from tbdask.anatomy.grid import LEFT, RIGHT, Volume
from tbdask.findings.results import Tissue
from tbdask.report.selection import KEY_SLICES, chest_block, coronal_mm, key_levels, ranked_lesions, stack_mm
from tbdask.report.views import AXIAL, positions_mm
from tests.report.examples import CLEAR, LESION_MM, chest, lesion, measured, side, worst_measurements


def levels_of(ct, findings):
    return key_levels(ct.grid, findings, chest_block(ct, findings))


def test_each_kind_and_side_comes_before_a_second_of_any_and_specks_are_left_out():
    lesions = {
        "haze": lesion("ground_glass", ml=500),
        "second mass": lesion("consolidation", ml=90),
        "mass": lesion("consolidation", ml=100),
        "left mass": lesion("consolidation", LEFT, ml=2),
        "second cavity": lesion("cavity", ml=0.2),
        "cavity": lesion("cavity", ml=0.3),
        "trace": lesion("effusion", ml=10),
        "speck": lesion("calcification", ml=0.005),
    }
    ranked = [list(lesions)[place] for place in ranked_lesions(measured(CLEAR, CLEAR, *lesions.values()))]
    assert ranked == ["cavity", "mass", "left mass", "haze", "second cavity", "second mass"]


def test_a_key_slice_and_the_coronal_one_cut_the_lesion():
    ct, findings = chest(slice_mm=5)
    (level,) = [level for level in levels_of(ct, findings) if level.lesions]
    assert (level.z_mm, level.window, level.lesions) == (LESION_MM[0], "lung", (0,))
    assert coronal_mm(findings, chest_block(ct, findings)) == pytest.approx(LESION_MM[1], abs=10)


def test_an_effusion_is_shown_where_it_is_and_not_at_its_empty_centre():
    effusion = lesion("effusion", ml=100, mm=120, centre_mm=(-80.0, 30.0, 70.0))
    ct, findings = chest(slice_mm=5, measurements=measured(side(effusion_ml=100), CLEAR, effusion))
    findings = replace(findings, tissue=(findings.tissue > 0) * np.uint8(Tissue.EFFUSION))
    (level,) = [level for level in levels_of(ct, findings) if level.lesions]
    assert level.z_mm == pytest.approx(LESION_MM[0], abs=10)
    assert level.window == "mediastinal"


@pytest.mark.parametrize("measurements", [measured(), worst_measurements()], ids=["clear", "worst"])
def test_key_slices_are_distinct_slices_of_the_scan_from_the_head_down_and_are_in_the_stack(measurements):
    ct, findings = chest(slice_mm=2, measurements=measurements)
    levels = levels_of(ct, findings)
    z_mm = [level.z_mm for level in levels]
    assert len({(level.z_mm, level.window) for level in levels}) == KEY_SLICES
    assert z_mm == sorted(z_mm, reverse=True)
    stack = stack_mm(ct.grid, chest_block(ct, findings), 20, levels)
    assert set(z_mm) <= set(stack) <= set(positions_mm(ct.grid, AXIAL))
    assert stack[0] > 10 > -210 > stack[-1]  # the apex and the base


def test_an_opaque_side_stays_in_view():
    ct, findings = chest(measurements=measured(CLEAR, None))
    right = Volume((findings.lungs.voxels == RIGHT).astype(np.uint8), findings.lungs.grid)
    opaque = Volume(np.where(positions_mm(ct.grid, 2) < 0, np.int16(40), ct.voxels), ct.grid)
    assert chest_block(opaque, replace(findings, lungs=right)).low_mm[2] < -125  # the left lung's outer edge
