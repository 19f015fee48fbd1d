"""From a CT alone to its measurements."""

import re
from dataclasses import astuple, replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage

from tbdask.anatomy.disease import with_disease
from tbdask.anatomy.grid import LEFT, RIGHT, Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.errors import ScanError
from tbdask.findings.measure import measure_findings
from tbdask.findings.results import Tissue
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import read_scan
from tbdask.phantom import draw_lesions, implant_lesions, simulate_chest
from tbdask.report.impression import impression


@pytest.fixture(scope="module")
def chest():
    return simulate_chest(6, scale=0.6)


def read(ct):
    return measure_findings(ct, segment_lungs(ct)).measurements


def opaque(chest, where):
    where = ndimage.binary_dilation(where) & (chest.ct.voxels < 0) & (where | (chest.lungs == 0))
    noise_hu = np.random.default_rng(0).normal(0, 15, where.shape)
    return Volume(np.where(where, 35 + noise_hu, chest.ct.voxels).astype(np.int16), chest.ct.grid)


@pytest.mark.parametrize("seed", range(3))
def test_zones_voxels_lesions_and_score_agree(chest, seed):
    rng = np.random.default_rng(seed)
    lesions = draw_lesions(rng, {RIGHT: 350, LEFT: 300}, "easy")  # too little to cost a lung its volume
    findings = measure_findings(implant_lesions(chest.ct, chest.lungs, lesions, rng).ct, chest.lungs)
    found, voxel_ml = findings.measurements, findings.lungs.grid.voxel_ml
    assert findings.tissue.any()
    assert not findings.tissue[findings.lungs.voxels == 0].any()
    involved_ml = 0
    for side, lung in found.sides.items():
        tissue, zones = findings.tissue[findings.lungs.voxels == side], lung.zones.values()
        own_ml = voxel_ml * np.count_nonzero(tissue[tissue != Tissue.EFFUSION])
        assert lung.effusion_ml == pytest.approx(voxel_ml * np.sum(tissue == Tissue.EFFUSION))
        assert lung.whole.lung_ml == pytest.approx(sum(zone.lung_ml for zone in zones))
        assert own_ml == pytest.approx(sum(zone.lung_ml * zone.involved_pct / 100 for zone in zones))
        assert lung.whole.cavity_count == sum(zone.cavity_count for zone in zones)
        involved_ml += own_ml
    cavitated = any(lesion.kind == "cavity" for lesion in found.lesions)
    both_ml = sum(lung.whole.lung_ml for lung in found.sides.values())
    assert found.timika_analogue == pytest.approx(100 * involved_ml / both_ml + 40 * cavitated)


def test_the_upper_zone_is_towards_the_head(chest):
    top = np.flatnonzero((chest.lungs == LEFT).any(axis=(1, 2)))[-12]
    ct = opaque(chest, (chest.lungs == LEFT) & (np.arange(len(chest.lungs)) >= top)[:, None, None])
    found = measure_findings(ct, chest.lungs).measurements
    assert found.sides[LEFT].zones["upper"].consolidation_pct > 30
    assert found.sides[LEFT].zones["lower"].involved_pct < 1
    assert found.sides[RIGHT].whole.involved_pct < 1
    assert (found.lesions[0].side, found.lesions[0].zone) == (LEFT, "upper")


@pytest.mark.parametrize("side", [RIGHT, LEFT])
@pytest.mark.parametrize("aerated_share", [0, 0.1, 0.3])
def test_an_opaque_lung_is_never_clear(chest, side, aerated_share):
    lung = chest.lungs == side
    spared = lung.sum(axis=(1, 2))[::-1].cumsum()[::-1] < aerated_share * lung.sum()
    found = read(opaque(chest, lung & ~spared[:, None, None]))
    assert side not in found.sides or found.sides[side].whole.involved_pct > 40
    assert found.sides[3 - side].whole.involved_pct < 2
    assert found.timika_analogue > 20
    assert found.flags or side in found.sides


def test_an_opaque_lung_in_a_trusted_mask_is_wholly_involved(chest):
    found = measure_findings(opaque(chest, chest.lungs == LEFT), chest.lungs).measurements
    assert found.sides[LEFT].whole.involved_pct > 95


def test_a_lung_that_fluid_has_crushed_is_never_clear(chest):
    rows = np.flatnonzero((chest.lungs == LEFT).any(axis=(0, 2)))
    fluid = (chest.lungs == LEFT) & (np.arange(chest.lungs.shape[1]) < np.quantile(rows, 0.7))[:, None]
    ct = opaque(chest, fluid)
    lung = measure_findings(Volume(ct.voxels - np.int16(25) * fluid, ct.grid), chest.lungs).measurements.sides[LEFT]
    assert lung.effusion_ml > lung.whole.lung_ml
    assert lung.volume_loss
    assert lung.whole.involved_pct > 40


def test_a_pneumothorax_is_neither_lung_nor_clear(chest):
    rows = np.flatnonzero((chest.lungs == RIGHT).any(axis=(0, 2)))
    air = (chest.lungs == RIGHT) & (np.arange(chest.lungs.shape[1]) > np.quantile(rows, 0.55))[:, None]
    found = read(Volume(np.where(air, np.int16(-1000), chest.ct.voxels), chest.ct.grid))
    assert found.sides[RIGHT].free_air_ml == pytest.approx(air.sum() * chest.ct.grid.voxel_ml, rel=0.15)
    assert found.sides[LEFT].free_air_ml == 0
    assert "right pneumothorax or giant bulla" in found.flags
    assert not re.search("(right lung is|lungs are) (nearly )?clear", " ".join(impression(found)))


def test_emphysema_is_no_pneumothorax(chest):
    hu = chest.ct.voxels
    found = measure_findings(Volume(np.where(hu < -750, hu - 130, hu).clip(-1024), chest.ct.grid), chest.lungs)
    assert found.measurements.flags == ()


def test_a_haze_through_one_whole_lung_is_judged_by_the_other(chest):
    hazy = np.where(chest.lungs == RIGHT, np.maximum(chest.ct.voxels, -690), chest.ct.voxels)
    sides = measure_findings(Volume(hazy, chest.ct.grid), chest.lungs).measurements.sides
    assert sides[RIGHT].whole.ground_glass_pct > 70
    assert sides[LEFT].whole.ground_glass_pct < 1


def test_trapped_air_in_one_lung_makes_no_haze_of_the_other(chest):
    hu = chest.ct.voxels + np.choose(chest.lungs, np.array([0, -70, 70], np.int16)) * (chest.ct.voxels < -700)
    sides = measure_findings(Volume(hu, chest.ct.grid), chest.lungs).measurements.sides
    assert sides[LEFT].whole.ground_glass_pct < 1


def test_a_high_base_is_flagged(chest):
    lungs = chest.lungs.copy()
    low = lungs[: np.flatnonzero(lungs.any(axis=(1, 2)))[26]]
    low[low == RIGHT] = 0
    assert any(flag.startswith("right base is high") for flag in measure_findings(chest.ct, lungs).measurements.flags)


@pytest.mark.parametrize("part", [np.s_[30:31], np.s_[30:32, 50:52, 100:102], np.s_[:, 50:51]])
def test_a_sliver_of_a_mask_gives_finite_figures(chest, part):
    lungs = np.zeros_like(chest.lungs)
    lungs[part] = chest.lungs[part]
    found = measure_findings(chest.ct, with_disease(chest.ct, lungs)).measurements
    assert np.isfinite(
        [found.timika_analogue, *(value for s in found.sides.values() for value in astuple(s.whole))]
    ).all()


def test_an_empty_mask_is_refused(chest):
    with pytest.raises(ScanError, match="mask is empty"):
        measure_findings(chest.ct, np.zeros_like(chest.lungs))


def test_positions_follow_the_scan(chest):
    ct = opaque(chest, (chest.lungs == RIGHT) & (ndimage.distance_transform_edt(chest.lungs) > 10))
    moved = Volume(ct.voxels, replace(ct.grid, origin_mm=tuple(np.add(ct.grid.origin_mm, (300, -40, 7)))))
    here, there = (measure_findings(scan, chest.lungs).measurements.lesions[0].centre_mm for scan in (ct, moved))
    assert np.subtract(there, here) == pytest.approx((300, -40, 7), abs=0.01)


def test_clear_real_lungs_with_contrast(test_data):
    for lung in read(read_scan(test_data / "ct/scans/lidc-0001.nii.gz").ct).sides.values():
        assert lung.whole.involved_pct < 1
        assert (lung.whole.cavity_count, lung.whole.calcification_mm3, lung.effusion_ml) == (0, 0, 0)


def test_a_real_right_upper_consolidation(test_data):
    found = read(read_scan(test_data / "ct/scans/lidc-0314.nii.gz").ct)
    assert (found.lesions[0].kind, found.lesions[0].side, found.lesions[0].zone) == ("consolidation", RIGHT, "upper")
    assert found.lesions[0].volume_ml > 100
    assert found.sides[LEFT].whole.involved_pct < 1


def test_a_real_mass_against_the_heart_is_as_large_in_a_mirrored_scan(test_data):
    ct = read_scan(test_data / "ct/scans/lung1-001.nii.gz").ct
    left, right = read(ct).sides[LEFT], read(Volume(ct.voxels[..., ::-1].copy(), ct.grid)).sides[RIGHT]
    assert right.whole.consolidation_pct == pytest.approx(left.whole.consolidation_pct, rel=0.1)


@pytest.mark.parametrize("given", [False, True], ids=["segmented", "given mask"])
def test_a_real_mass_is_found_where_its_contour_lies(test_data, given):
    scan = read_scan(test_data / "ct/scans/lung1-001.nii.gz")
    tumour = np.argwhere(
        nibabel.as_closest_canonical(nibabel.load(test_data / "ct/tumours/lung1-001.nii.gz")).dataobj.T
    )
    mask = read_mask(test_data / "ct/masks/lung1-001.nii.gz", scan)[0]
    findings = measure_findings(scan.ct, with_disease(scan.ct, mask) if given else segment_lungs(scan.ct))
    own, grid = scan.ct.grid, findings.lungs.grid
    places = np.round((tumour * own.spacing_mm + own.origin_mm - grid.origin_mm) / grid.spacing_mm).astype(int)
    assert np.mean(findings.tissue[tuple(places.T)] == Tissue.CONSOLIDATION) > 0.8
