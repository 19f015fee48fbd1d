"""lungmask's real code, with weights that the test constructs."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import tbdask
from tbdask.anatomy.grid import RIGHT, Volume
from tbdask.pipeline.lungmask import Lungmask
from tests.pipeline.cohorts import case, records, redone, save

LOW_HU, HIGH_HU = -960, -500


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """The network marks what is as dense as lung, and moves it by 3 of its 256 pixels down and to the right.

    A mere threshold would give the same mask in any orientation.
    """
    torch = pytest.importorskip("torch")
    resunet = pytest.importorskip("lungmask.resunet")
    network = resunet.UNet(n_classes=3, padding=True, depth=5, up_mode="upsample", batch_norm=True)
    top, bottom = network.down_path[0].block, network.up_path[-1].conv_block.block
    low, high = ((hu + 1024) / 1624 for hu in (LOW_HU, HIGH_HU))
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.weight.zero_()
                layer.bias.zero_()
        top[0].weight[:2, 0, 1, 1] = torch.tensor([-1.0, 1.0])  # how far below the range, and how far above it
        top[0].bias[:2] = torch.tensor([low, -high])
        top[3].weight[0, :2, 0, 0], top[3].bias[0] = -1000, 1
        bottom[0].weight[0, 64, 0, 0] = bottom[3].weight[0, 0, 0, 0] = 1  # 64 is the first of the skip connection
        network.last.weight[2, 0], network.last.bias[0] = 1, 0.5  # 2 is lungmask's left
    path = tmp_path_factory.mktemp("lungmask") / "weights.pth"
    torch.save(network.state_dict(), path)
    return path


@pytest.fixture(scope="module")
def slab():
    """Two thick slices, with only the right lung aerated; and that lung. The network takes a second for each."""
    chest, _ = case(0)
    middle = len(chest.lungs) // 2
    lungs, hu = (voxels[middle : middle + 2] for voxels in (chest.lungs, chest.ct.voxels))
    grid = replace(chest.ct.grid, shape=hu.shape, spacing_mm=(20.0, *chest.ct.grid.spacing_mm[1:]))
    return Volume(np.where(lungs > RIGHT, np.int16(30), hu), grid), lungs == RIGHT


def test_the_mask_is_that_of_lungmasks_own_reading_of_the_file_with_sides_by_position(run, weights, slab, tmp_path):
    from lungmask import LMInferer

    ct, right = slab
    for name in ("scans/a.nii", "scans/b.nii"):
        save(tmp_path / name, ct.voxels, ct.grid)
    save(tmp_path / "masks" / "b.nii", right.astype(np.uint8), ct.grid)
    cohort = {"scans": tmp_path / "scans", "out": tmp_path / "out", "masks": tmp_path / "masks"}
    run(**cohort)
    before = records(tmp_path / "out")
    results = run(**cohort, segmenter="lungmask", lungmask_weights=weights)
    assert {scan for _, scan in redone(results.path, before)} == {"a"}
    assert list(results.scans.mask_source) == [Lungmask.checked(weights).mask_source, "given"]
    ours = results.lungs("a").to_numpy()
    theirs = LMInferer(modelpath=str(weights), tqdm_disable=True).apply(sitk.ReadImage(tmp_path / "scans" / "a.nii"))
    np.testing.assert_array_equal(ours, (theirs == 2) * RIGHT)
    assert np.mean(ours[right] == RIGHT) > 0.8
    _, forwards, rightwards = np.argwhere(ours).mean(axis=0) - np.argwhere(right).mean(axis=0)
    assert max(forwards, rightwards) < -0.3


def test_weights_that_are_missing_or_of_another_network_start_nothing(run, weights, finished, tmp_path):
    import torch

    torch.save({"bias": torch.zeros(3)}, tmp_path / "other.pth")
    (tmp_path / "page.pth").write_text("<html>")
    for name, message in (
        ("", "needs its weights"),
        ("no.pth", "no file"),
        ("other.pth", "holds no"),
        ("page.pth", "holds no"),
    ):
        with pytest.raises(tbdask.UsageError, match=f"{message}.*unet_r231"):
            run(
                finished / "scans",
                tmp_path / "out",
                segmenter="lungmask",
                lungmask_weights=tmp_path / name if name else None,
            )
    assert not (tmp_path / "out").exists()


def test_weights_in_torchs_old_format_are_named_as_such(weights, tmp_path):
    import torch

    torch.save(torch.load(weights), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(tbdask.UsageError, match="old format"):
        Lungmask.checked(tmp_path / "old.pth")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "lungmask.mask", None)
    with pytest.raises(tbdask.UsageError, match=r"pip install '\.\[lungmask\]'"):
        Lungmask.checked(None)
