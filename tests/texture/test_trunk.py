import numpy as np
import pytest

timm = pytest.importorskip("timm")

import torch  # noqa: E402

from tbdask.texture.trunk import Trunk  # noqa: E402


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test_resnet", {}),
        ("test_vit", {}),
        ("test_vit", {"reg_tokens": 4}),
        ("swin_tiny_patch4_window7_224", {"embed_dim": 12, "depths": (1, 1, 1, 1)}),
        ("mobilenetv3_small_050", {}),
    ],
    ids=["channels first", "tokens", "registers", "channels last", "convolution in the classifier"],
)
def test_every_layout_gives_the_map_that_timm_gives(name, options):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0, **options).eval()
    config = network.pretrained_cfg
    pixels = config["input_size"][-1]
    pictures = torch.randint(256, (2, pixels, pixels), dtype=torch.uint8)
    mean, std = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))
    with torch.no_grad():
        colours = (pictures[:, None] / 255 - mean) / std
        (maps,) = network.forward_intermediates(colours, 1, norm=True, intermediates_only=True)
        expected = torch.nn.functional.adaptive_avg_pool2d(maps, 2).flatten(1)
        found = Trunk(network, pixels, 2)(pictures)
    np.testing.assert_allclose(found, expected, atol=1e-4 * float(expected.abs().max()))


def test_the_classifier_is_dropped():
    trunk = Trunk.untrained("mobilenetv3_small_050", 64, 1)
    assert {key.partition(".")[0] for key in trunk.network.state_dict()} == {"conv_stem", "bn1", "blocks"}


def test_huge_activations_stay_finite():
    trunk = Trunk.untrained("test_resnet", 32, 1)
    trunk.network.conv1[0].weight.data *= 1e12
    activations = trunk.activations(np.full((1, 32, 32), 255, np.uint8))
    assert activations.max() == np.finfo(np.float16).max
