import dataclasses
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tbdask.errors import UsageError
from tbdask.pipeline.backbone import Backbone

timm = pytest.importorskip("timm")

import huggingface_hub  # noqa: E402
import torch  # noqa: E402
import torchvision  # noqa: E402
from safetensors.torch import save_file  # noqa: E402

VGG, RESNET, TINY = "vgg19.tv_in1k", "resnet18.a1_in1k", "test_resnet.r160_in1k"


def noise(count, pixels):
    return np.random.default_rng(0).integers(256, size=(count, pixels, pixels), dtype=np.uint8)


def saved(state, path):
    torch.save(state, path)
    return path


@pytest.fixture(scope="module")
def resnet():
    return Backbone.checked(RESNET, None, 224, 2)


@pytest.fixture
def tiny():
    return timm.create_model(TINY).state_dict()


def test_vgg19_is_torchvisions_without_its_classifier(tmp_path):
    torch.manual_seed(0)
    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"])  # vgg19().features
    for layer in features:
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data *= 6**0.5  # He's rule, so that the picture still shows in the last layer
    state = features.state_dict(prefix="features.")
    # Small tensors stand for the classifiers.
    torch.save(state | {"classifier.0.weight": torch.ones(1)}, tmp_path / "a.pth")
    save_file(state | {"pre_logits.fc1.weight": torch.ones(1), "head.fc.bias": torch.ones(1)}, tmp_path / "timm")
    backbone = Backbone.checked(VGG, tmp_path / "a.pth", 224, 7)
    trunk = dataclasses.replace(backbone, weights=tmp_path / "timm").trunk()

    pictures = noise(1, 224)
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    with torch.no_grad():
        expected = features(normalise(torch.tensor(pictures / 255).float()[:, None].repeat(1, 3, 1, 1))).flatten(1)
    assert expected.shape == (1, 25088)
    np.testing.assert_allclose(trunk.activations(pictures), expected, rtol=1e-3, atol=1e-4)
    assert sum(weight.numel() for weight in trunk.parameters()) == 20_024_384


def test_pretrained_weights_give_what_timm_gives(resnet):
    network = timm.create_model(RESNET, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network) | {"crop_pct": 1})
    pictures = noise(2, 224)
    with torch.no_grad():
        maps = network.forward_features(torch.stack([prepare(Image.fromarray(p).convert("RGB")) for p in pictures]))
    found = resnet.activations(pictures)
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, torch.nn.functional.adaptive_avg_pool2d(maps, 2).flatten(1), rtol=1e-3, atol=1e-5)


def test_activations_do_not_depend_on_the_slabs(resnet):
    pictures = noise(3, 224)
    in_slabs = np.concatenate([resnet.activations(slab) for slab in np.split(pictures, [0, 1])])
    np.testing.assert_allclose(in_slabs, resnet.activations(pictures), rtol=1e-3, atol=1e-5)


def test_the_key_is_the_trunks_weights_wherever_they_are(resnet, tmp_path, capfd):
    state = {f"module.{key}": values.contiguous() for key, values in resnet.trunk().network.state_dict().items()}
    file = saved({"state_dict": state | {"module.fc.bias": torch.ones(3)}, "epoch": 1}, tmp_path / "tuned.pt")
    before = torch.get_rng_state()
    assert Backbone.checked(RESNET, file, 64, 1).sha256 == resnet.sha256
    assert torch.equal(torch.get_rng_state(), before)
    assert capfd.readouterr() == ("", "")


def test_a_worker_refuses_other_weights(tiny, tmp_path):
    file = saved(tiny, tmp_path / "tiny.pt")
    backbone = pickle.loads(pickle.dumps(Backbone.checked(TINY, file, 32, 1)))
    file.unlink()
    assert "There is no file" in backbone.fault()
    saved(tiny | {"bn1.bias": tiny["bn1.bias"] + 1}, file)
    assert "other weights" in backbone.fault()
    with pytest.raises(UsageError, match="other weights"):
        backbone.activations(noise(1, 32))
    saved(tiny, file)
    assert backbone.fault() is None


def test_weights_under_their_authors_names_are_translated(tmp_path):
    state = timm.create_model("test_vit").state_dict()
    flat = state | {"patch_embed.proj.weight": state["patch_embed.proj.weight"].flatten(1)}  # as the first ViTs had it
    keys = [Backbone.checked("test_vit", saved(s, tmp_path / "vit.pt"), 160, 1).sha256 for s in (state, flat)]
    assert keys[0] == keys[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"layer.weight": torch.ones(2)}, "it lacks conv1"),
        (lambda state: {key: state[key] for key in state if key != "bn1.running_var"}, "it lacks bn1.running_var"),
        (lambda state: state | {"bn1.bias": torch.ones(1)}, "other shapes for bn1.bias"),
        (lambda state: state | {"layer1.7.conv1.weight": torch.ones(1)}, "also has layer1.7"),
        (lambda state: state | {"bn1.bias": state["bn1.bias"] * np.nan}, "not finite in bn1.bias"),
        (lambda state: list(state.values()), "nor a torch state dict"),
    ],
)
def test_foreign_weights_are_refused(tiny, tmp_path, change, message):
    with pytest.raises(UsageError, match=f"{message}.*Download https://huggingface.co/timm/{TINY}/"):
        Backbone.checked(TINY, saved(change(tiny), tmp_path / "tiny.pt"), 32, 1)


@pytest.mark.parametrize("save", [save_file, torch.save])
@pytest.mark.parametrize("share", [0, 0.9])
def test_a_file_cut_short_is_refused(tiny, tmp_path, save, share):
    save(tiny, file := tmp_path / "tiny")
    os.truncate(file, int(share * file.stat().st_size))
    with pytest.raises(UsageError, match="not a whole"):
        Backbone.checked(TINY, file, 32, 1)


def test_torchs_old_format_is_refused_with_a_conversion_that_works(tiny, tmp_path):
    old, new = tmp_path / "old.pth", tmp_path / "new.pth"
    torch.save(tiny, old, _use_new_zipfile_serialization=False)
    with pytest.raises(UsageError, match="old format") as refusal:
        Backbone.checked(TINY, old, 32, 1)
    exec(str(refusal.value).rpartition("file: ")[2], {"torch": torch, "OLD": old, "NEW": new})
    assert Backbone.checked(TINY, new, 32, 1).sha256 == Backbone.checked(TINY, saved(tiny, old), 32, 1).sha256


def test_code_in_a_file_is_not_run(tiny, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UsageError, match="without running code"):
        Backbone.checked(TINY, saved(tiny | {"extra": MakesAFolder()}, tmp_path / "tiny.pt"), 32, 1)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "pixels", "cells", "message"),
    [
        ("vgg19.tv_in1", 224, 2, f"no model 'vgg19.tv_in1'.*such as {VGG}"),
        ("", 224, 2, "timm.list_pretrained"),
        ("test_vit", 224, 2, "only pictures of 160 pixels"),
        ("vgg11", 16, 1, "cannot take pictures of 16 pixels. Set pixels = 224"),
        (TINY, 64, 3, "map of 2 × 2.*Set cells = 2"),
        ("mobilenetv2_035", 32, 1, "hub has no weights for mobilenetv2_035. Save a state dict"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, pixels, cells, message):
    with pytest.raises(UsageError, match=message):
        Backbone.checked(name, None, pixels, cells)


def test_a_hub_out_of_reach_is_refused(tmp_path, monkeypatch, capfd):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_: f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(UsageError, match=r"cannot be downloaded.*model.safetensors, and give that file as weights"):
            Backbone.checked(TINY, None, 32, 1)
    assert capfd.readouterr() == ("", "")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(UsageError, match=r"package timm.*pip install '\.\[deep\]'"):
        Backbone.checked(VGG, None, 224, 2)
    assert "pip install" in Backbone(VGG, None, "", 224, 2).fault()


def test_torch_is_not_imported_before_it_is_used():
    modules = "tbdask.models.head, tbdask.pipeline.backbone, tbdask.texture.deep"
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; exit('torch' in sys.modules)"]).returncode == 0
    )
