import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from shortcut.models.backbone import Backbone


@pytest.fixture
def backbone(tmp_path):
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors")
    return Backbone("test_resnet", tmp_path / "weights.safetensors", image_size=32)


def test_forward_matches_the_timm_model_with_its_own_normalization(backbone):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (height, 50, 3), dtype=np.uint8) for height in (20, 90)]
    inputs = [backbone.preprocess(image) for image in images]
    assert {pixels.shape for pixels in inputs} == {(32, 32, 3)}

    module = backbone.module
    normalized = (np.stack(inputs) / 255 - module.pretrained_cfg["mean"]) / module.pretrained_cfg[
        "std"
    ]
    batch = torch.tensor(normalized, dtype=torch.float32).permute(0, 3, 1, 2)
    expected = module(batch.to(next(module.parameters()).device)).cpu().numpy()
    features = backbone.forward(inputs)
    assert features.dtype == np.float16
    # The tolerance allows for bfloat16 autocast.
    assert np.abs(features - expected).max() < 0.03 * np.abs(expected).max()
    assert np.array_equal(backbone(images), features)


def test_a_fixed_size_transformer_accepts_any_image_size(tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "weights.safetensors")
    backbone = Backbone("test_vit", tmp_path / "weights.safetensors", image_size=100)
    assert backbone([np.zeros((30, 40, 3), np.uint8)]).shape == (1, backbone.module.num_features)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_the_key_and_preprocessing_do_not_import_torch():
    code = (
        "import sys, numpy, shortcut.models.defaults\n"
        "from shortcut.models.backbone import Backbone\n"
        "backbone = Backbone('resnet18')\n"
        "backbone.preprocess(numpy.zeros((8, 8, 3), 'uint8'))\n"
        "print(backbone.key.split()[0], {'torch', 'timm'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output == "resnet18@224 set()\n"
