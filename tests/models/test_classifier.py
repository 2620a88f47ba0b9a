import json

import numpy as np
import pytest
import timm
import torch
from torch import nn
from torchvision import transforms

from shortcut.exceptions import InputError
from shortcut.models.classifier import Classifier, ModelRunner
from shortcut.models.storage import load_model

RED_IMAGES = [np.full((8, 8, 3), (255, 0, 0), dtype=np.uint8)]


def create_channel_mean_model():
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def test_outputs_are_reordered_to_the_dataset_classes():
    model = Classifier(create_channel_mean_model(), classes=["red", "green", "blue"])
    assert ModelRunner(model, ["blue", "green", "red"])(RED_IMAGES).argmax() == 2


def test_the_cache_key_depends_on_weights_and_preprocessing():
    module = nn.Sequential(create_channel_mean_model(), nn.Linear(3, 2))
    keys = [
        ModelRunner(Classifier(module, preprocess), "ab").key
        for preprocess in (None, None, transforms.ToTensor())
    ]
    module[1].bias.data += 1
    assert keys[0] == keys[1]
    assert len({*keys, ModelRunner(Classifier(module), "ab").key}) == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Classifier(create_channel_mean_model(), classes="abz"), r"only the model has \['z'\]"),
        (Classifier(nn.Sequential(create_channel_mean_model(), nn.Linear(3, 5))), "5 outputs"),
        (Classifier(nn.Linear(7, 3)), "failed on a trial image"),
        (Classifier(create_channel_mean_model(), layer="head"), "no layer 'head'"),
        (
            Classifier(
                create_channel_mean_model(),
                transforms.Compose([transforms.RandomCrop(99), transforms.ToTensor()]),
            ),
            "is random",
        ),
    ],
)
def test_an_incompatible_model_is_rejected(model, message):
    with pytest.raises(InputError, match=message):
        ModelRunner(model, "abc")


@pytest.fixture
def saved_model(tmp_path):
    module = timm.create_model("test_resnet", num_classes=2).eval()
    timm.models._hub.save_for_hf(module, tmp_path, {"label_names": ["b", "a"]}, None, True)
    return tmp_path, module


def test_a_directory_written_by_timm_is_read_with_its_class_names(saved_model):
    directory, module = saved_model
    loaded, original = (
        ModelRunner(load_model(directory), "ab"),
        ModelRunner(Classifier(module), "ab"),
    )
    assert np.allclose(loaded(RED_IMAGES), original(RED_IMAGES)[:, ::-1])


def test_pickled_weights_are_not_opened(saved_model):
    directory, module = saved_model
    (directory / "model.safetensors").unlink()
    torch.save(module.state_dict(), directory / "pytorch_model.bin")
    with pytest.raises(InputError, match="Pickled"):
        load_model(directory)


@pytest.mark.parametrize("config", ["{", "[]", json.dumps({"architecture": "test_vit"})])
def test_an_invalid_config_gives_a_one_line_error(saved_model, config):
    (saved_model[0] / "config.json").write_text(config)
    with pytest.raises(InputError, match=r"^Cannot load the timm model.*$"):
        load_model(saved_model[0])
