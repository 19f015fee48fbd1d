import pytest


def test_real_scans_run_with_and_without_a_mask(run, test_data, tmp_path):
    results = run(test_data / "ct" / "scans", tmp_path, masks=test_data / "ct" / "masks")
    assert list(results.scans.status) == ["done"] * 3
    assert list(results.scans.mask_source) == ["segmented", "segmented", "given"]
    volumes_ml = results.nodes.groupby(["scan", "side"]).volume_ml.sum().compute()
    assert volumes_ml["lung1-001"].to_dict() == pytest.approx({"right": 2966, "left": 2277}, rel=0.005)
    assert volumes_ml["lidc-0314", "right"] < volumes_ml["lidc-0314", "left"]
