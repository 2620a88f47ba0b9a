import argparse
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision import transforms

from shortcut.config import Settings
from shortcut.exceptions import InputError
from shortcut.models.classifier import Classifier
from shortcut.models.loading import create_runner

IMAGES = [
    np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)
    for seed, shape in enumerate([(50, 71, 3), (93, 60, 3), (40, 40, 3)])
]
NORMALIZE = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CROP = transforms.Compose(
    [transforms.Resize(37), transforms.CenterCrop(32), transforms.ToTensor(), NORMALIZE]
)
ARCH = "torchvision:shufflenet_v2_x0_5"


def load_runner(model, classes="ab", **options):
    return create_runner(model, Settings(**options), classes, IMAGES)


def predict_logits(runner):
    return runner.forward(list(map(runner.preprocess, IMAGES)))[:, : len(runner.classes) or 1]


@torch.no_grad()
def run_user_loop(module, transform):
    return module.eval()(torch.stack([transform(Image.fromarray(image)) for image in IMAGES]))


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    module = torchvision.models.shufflenet_v2_x0_5(num_classes=2)
    for _ in range(30):  # With the initial statistics, the output hardly depends on the input.
        module(torch.randn(4, 3, 32, 32))
    return module.eval()


def add_prefix(state, prefix):
    return {prefix + key: tensor for key, tensor in state.items()}


class Hyperparameters(dict):
    pass


CHECKPOINT_LAYOUTS = {
    "state dict": lambda module: module.state_dict(),
    "DataParallel": lambda module: add_prefix(module.state_dict(), "module."),
    "compiled": lambda module: add_prefix(module.state_dict(), "_orig_mod."),
    "whole module": lambda module: module,
    "nested, with averaged weights and foreign objects": lambda module: {
        "state_dict_ema": {key: tensor * 0 for key, tensor in module.state_dict().items()},
        "state_dict": add_prefix(module.state_dict(), "model.") | {"loss.weight": torch.ones(2)},
        "optimizer": torch.optim.SGD(module.parameters()).state_dict(),
        "args": argparse.Namespace(data=Path("images")),
        "hyper_parameters": Hyperparameters(best_score=np.float64(0.8), sizes=np.arange(3)),
    },
}


@pytest.mark.parametrize("layout", CHECKPOINT_LAYOUTS)
def test_a_checkpoint_gives_the_logits_of_the_users_loop(layout, network, tmp_path):
    torch.save(CHECKPOINT_LAYOUTS[layout](network), tmp_path / "model.pt")
    runner = load_runner(tmp_path / "model.pt", arch=ARCH, resize=37, center_crop=32)
    expected = run_user_loop(network, CROP).numpy()
    assert np.ptp(expected[:, 0]) > 0.01
    assert predict_logits(runner) == pytest.approx(expected, abs=1e-4)


def test_a_function_named_in_a_checkpoint_is_not_called(network, tmp_path):
    class TouchesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    torch.save({"model": network.state_dict(), "log": TouchesFile()}, tmp_path / "model.pt")
    load_runner(tmp_path / "model.pt", arch=ARCH, resize=32)
    assert not (tmp_path / "marker").exists()


def test_a_replaced_head_and_a_grayscale_stem_are_loaded(tmp_path):
    module = timm.create_model("test_resnet", in_chans=1)
    module.fc = nn.Sequential(nn.Dropout(), nn.Linear(module.num_features, 1))
    save_file(module.state_dict(), tmp_path / "model.safetensors")
    runner = load_runner(
        tmp_path / "model.safetensors", arch="test_resnet", resize=32, mean=0.4, std=0.2
    )
    steps = [transforms.Grayscale(), transforms.Resize((32, 32)), transforms.ToTensor()]
    expected = run_user_loop(module, transforms.Compose([*steps, transforms.Normalize(0.4, 0.2)]))
    assert np.diff(predict_logits(runner)) == pytest.approx(expected.numpy(), abs=1e-5)
    assert "grayscale" in runner.assumptions[0]


def test_architecture_and_classes_are_read_from_the_checkpoint(tmp_path):
    state = timm.create_model("test_vit", num_classes=2, img_size=32).state_dict()
    checkpoint = {"arch": "test_vit", "class_to_idx": {"a": 1, "b": 0}, "state_dict": state}
    torch.save(checkpoint, tmp_path / "model.pth")
    assert load_runner(tmp_path / "model.pth", resize=32).assumptions[1].endswith("order b, a.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give `arch=`"),
        ({"arch": "torchvision:resnet81"}, "Did you mean 'torchvision:resnet18'"),
        ({"arch": "test_vit"}, "does not fit test_vit"),
        ({"arch": "torchvision:shufflenet_v2_x1_0"}, "shapes of .* differ"),
        ({"arch": ARCH, "mean": "1,2"}, "one value or three"),
    ],
)
def test_wrong_options_for_a_checkpoint_are_explained(options, message, network, tmp_path):
    torch.save(network.state_dict(), tmp_path / "model.pt")
    with pytest.raises(InputError, match=message):
        load_runner(tmp_path / "model.pt", **options)


def test_a_deeper_network_is_not_loaded_in_part(tmp_path):
    torch.save(timm.create_model("test_vit", depth=7).state_dict(), tmp_path / "model.pt")
    with pytest.raises(InputError, match="further layers"):
        load_runner(tmp_path / "model.pt", arch="test_vit")


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_checkpoint_is_rejected(content, tmp_path):
    (tmp_path / "model.ckpt").write_bytes(content)
    with pytest.raises(InputError, match="Cannot read"):
        load_runner(tmp_path / "model.ckpt", arch=ARCH)


def test_a_factory_may_import_its_neighbors(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "factory_constants.py").write_text("SCORES = [2.0, 5.0]")
    (tmp_path / "build.py").write_text(
        "from factory_constants import SCORES\n"
        "def create_model(): return lambda images: [SCORES] * len(images)\n"
        "if __name__ == '__main__': raise SystemExit"
    )
    assert predict_logits(load_runner(f"{tmp_path}/build.py:create_model"))[0].tolist() == [2, 5]
    with pytest.raises(InputError, match="no function 'create'"):
        load_runner(f"{tmp_path}/build.py:create")


class Wrapper(nn.Module):
    def __init__(self, inner, convert_output):
        super().__init__()
        self.inner, self.convert_output = inner, convert_output

    def forward(self, batch):
        return self.convert_output(self.inner(batch))


@pytest.mark.parametrize(
    ("output_count", "convert_output"),
    [
        (2, lambda logits: logits.softmax(dim=1)),
        (2, lambda logits: logits.log_softmax(dim=1)),
        (2, lambda logits: {"embedding": logits.repeat(1, 4), "logits": logits}),
        (1, lambda logits: logits.sigmoid().squeeze(1)),
        (1, lambda logits: (logits, None)),
    ],
)
def test_a_wrapper_gives_the_margins_of_its_inner_model(output_count, convert_output):
    inner = timm.create_model("test_vit", num_classes=output_count, img_size=48)
    inner.head.bias.data.fill_(0.5)  # Logits between 0 and 1 must not be taken for probabilities.
    runner = load_runner(Wrapper(inner, convert_output))
    logits = run_user_loop(inner, runner.preprocessor).numpy()
    margins = np.diff(logits) if output_count == 2 else logits
    assert np.diff(predict_logits(runner)) == pytest.approx(margins, abs=1e-4)
    assert "48 x 48, bicubic, mean 0.5,0.5,0.5" in runner.assumptions[0]


def test_a_function_of_probabilities_is_reordered_and_converted_to_logits():
    runner = load_runner(lambda images: [[0.8, 0.2]] * len(images), classes="ab")
    assert np.exp(predict_logits(runner)[0]) == pytest.approx([0.8, 0.2])
    model = Classifier(lambda batch: batch.mean(axis=(1, 2))[:, :2] * 0 + [1, 3], np.asarray, "ba")
    runner = create_runner(model, Settings(), "ab", IMAGES[:1])
    assert runner.forward([runner.preprocess(IMAGES[0])]).tolist() == [[3, 1]]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (7, {}, "not int"),
        (len, {}, "failed on trial images"),
        (lambda images: [[0, 1]] * len(images), {"resize": 32}, "Leave out `resize=`"),
        ("absent.pt", {}, "does not exist"),
    ],
)
def test_an_unusable_model_is_rejected(model, options, message):
    with pytest.raises(InputError, match=message):
        load_runner(model, **options)


def create_transformer(**config):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.ViTConfig(
        image_size=32, patch_size=8, num_attention_heads=1, **sizes, **config
    )
    return transformers.ViTForImageClassification(config).eval()


def test_a_transformers_model_gives_its_size_channels_and_classes(tmp_path, capfd):
    model = create_transformer(num_channels=1, id2label={0: "b", 1: "a"})
    model.save_pretrained(tmp_path)
    capfd.readouterr()
    for source in (tmp_path, Wrapper(model, lambda output: output.logits)):
        assert load_runner(source).assumptions == (
            "Input: grayscale, the whole image resized to 32 x 32, bilinear, mean 0.5, std 0.5.",
            "Outputs: logits, in the order b, a.",
        )
    assert capfd.readouterr() == ("", "")


def test_a_transformers_backbone_without_a_head_is_rejected(tmp_path):
    create_transformer().vit.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no weights for classifier"):
        load_runner(tmp_path)
