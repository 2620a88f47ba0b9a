import numpy as np
import pytest
import timm
import torch
from torch import nn
from torchvision import transforms

from shortcut.models.classifier import Classifier, ModelRunner
from shortcut.models.defaults import SALIENCY_METHODS
from shortcut.models.preprocessing import ResizePreprocessor
from shortcut.models.saliency_maps import NoSaliencyLayerError, compute_saliency_maps
from shortcut.stats.ridge import fit_ridge

IMAGE_SIZE = 128
SMALL_MODEL_ARGS = {
    "resnet10t": {"channels": (16, 16, 32, 32), "stem_width": 16},
    "test_efficientnet": {},
    "mobilenetv3_small_100.lamb_in1k": {"pretrained": True},
    "convnext_atto": {"depths": (1, 1, 1, 1), "dims": (16, 16, 32, 32)},
    "vit_tiny_patch16_224": {"img_size": IMAGE_SIZE, "depth": 2, "embed_dim": 48},
    "swin_tiny_patch4_window7_224": {
        "img_size": IMAGE_SIZE,
        "depths": (1, 1, 1, 1),
        "embed_dim": 12,
        "window_size": 4,
    },
}


def create_patch_image(rng, position):
    """Return gray noise, with a red patch at `position` in a 4 x 4 grid unless it is None."""
    image = rng.integers(110, 130, (IMAGE_SIZE, IMAGE_SIZE, 3), dtype=np.uint8)
    if position is not None:
        image[32 * position[0] :, 32 * position[1] :][:32, :32] = (255, 0, 0)
    return image


def find_peak(saliency_map):
    return (
        np.array(np.unravel_index(saliency_map.argmax(), saliency_map.shape))
        * 4
        / len(saliency_map)
        - 0.5
    )


def create_patch_detector(name):
    """Return a small timm model whose head is fitted to detect the patch."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    module = timm.create_model(name, num_classes=2, **SMALL_MODEL_ARGS[name]).eval()
    runner = ModelRunner(
        Classifier(module, ResizePreprocessor((IMAGE_SIZE, IMAGE_SIZE))), ["no", "yes"]
    )
    module = runner.network.module
    batch = runner.create_batch(
        [create_patch_image(rng, divmod(n, 4) if n < 16 else None) for n in range(24)]
    )
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d) and not SMALL_MODEL_ARGS[name].get("pretrained"):
            layer.train().momentum = 1
    module(batch)
    features = module.eval().forward_head(module.forward_features(batch), pre_logits=True)
    ridge = fit_ridge(features.numpy(), np.eye(2, dtype=bool)[(np.arange(24) < 16) * 1])
    module.get_classifier().weight.copy_(torch.tensor(ridge.coefficients.T))
    return runner


@pytest.mark.parametrize("name", SMALL_MODEL_ARGS)
def test_the_selected_layer_localizes_a_planted_patch(name):
    positions, rng = [(0, 3), (2, 1), (3, 0)], np.random.default_rng(1)
    maps = compute_saliency_maps(
        create_patch_detector(name),
        [create_patch_image(rng, position) for position in positions],
        [1] * 3,
    )
    assert (
        np.abs(np.array([find_peak(saliency_map) for saliency_map in maps]) - positions).max() < 1
    )


def create_redness_model():
    convolution = nn.Conv2d(3, 2, 8, stride=8, bias=False)
    convolution.weight.data.zero_()
    convolution.weight.data[1, 0], convolution.weight.data[1, 1] = 0.1, -0.1
    return nn.Sequential(convolution, nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten())


@pytest.mark.parametrize("method", [m for m in SALIENCY_METHODS if not m.startswith("eigen")])
def test_each_gradient_method_localizes_the_patch(method):
    runner = ModelRunner(Classifier(create_redness_model()), ["no", "yes"])
    (saliency_map,) = compute_saliency_maps(
        runner, [create_patch_image(np.random.default_rng(0), (1, 3))], [1], method
    )
    assert np.abs(find_peak(saliency_map) - (1, 3)).max() < 0.5


def test_a_map_is_aligned_with_the_crop_of_the_preprocessing():
    crop = transforms.Compose([transforms.CenterCrop(64), transforms.ToTensor()])
    runner = ModelRunner(Classifier(create_redness_model(), crop, layer="0"), ["no", "yes"])
    (saliency_map,) = compute_saliency_maps(
        runner, [create_patch_image(np.random.default_rng(0), (1, 2))], [1]
    )
    assert saliency_map[14:28, 28:42].sum() > 0.9 * saliency_map.sum()


def test_a_constant_map_is_all_zeros():
    runner = ModelRunner(Classifier(create_redness_model()), ["no", "yes"])
    (saliency_map,) = compute_saliency_maps(
        runner, [np.full((64, 64, 3), (200, 90, 90), dtype=np.uint8)], [1]
    )
    assert not saliency_map.any()


def test_random_weights_change_the_maps_and_not_the_model():
    runner, images = (
        create_patch_detector("resnet10t"),
        [create_patch_image(np.random.default_rng(1), (2, 1))],
    )
    before = runner(images)
    trained_map, randomized_map = (
        compute_saliency_maps(runner, images, [1], randomized=randomized)[0]
        for randomized in (False, True)
    )
    assert np.abs(trained_map - randomized_map).max() > 0.1
    assert (runner(images) == before).all()


def test_a_model_without_a_spatial_layer_raises():
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    with pytest.raises(NoSaliencyLayerError):
        compute_saliency_maps(
            ModelRunner(Classifier(module), "ab"), [np.zeros((8, 8, 3), dtype=np.uint8)], [0]
        )
