import pytest
import timm
import torch
from safetensors.torch import save_file


@pytest.fixture(scope="module")
def training_options(tmp_path_factory):
    """Keywords of `train` for a very small network, with a local weights file."""
    torch.manual_seed(0)
    weights = tmp_path_factory.mktemp("weights") / "start.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), weights)
    return {"arch": "test_resnet", "weights": weights, "side": 32, "epochs": 3, "batch_size": 16}
