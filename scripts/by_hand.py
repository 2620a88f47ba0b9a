"""The manual shortcut analysis, as the speed reference for `shortcut audit` and `shortcut train`.

Fine-tunes a ResNet-18 on whole, border-only and center-only images, then draws Grad-CAM maps for
32 test images. It imports nothing from shortcut.

    python scripts/by_hand.py DATA [--whole-only] [-o gallery.jpg]

DATA contains train/<class>/* and test/<class>/*.
"""

# --whole-only draws no gallery, so its time must not include importing grad-cam.
__lazy_modules__ = ["pytorch_grad_cam", "pytorch_grad_cam.utils.image"]

import argparse
import time
from pathlib import Path

import numpy as np
import timm
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import show_cam_on_image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms, utils

IMAGE_SIZE, BORDER_WIDTH, BATCH_SIZE = 224, 28, 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def create_loader(directory: Path, shuffle: bool) -> DataLoader:
    steps = [
        transforms.Resize((IMAGE_SIZE, IMAGE_SIZE)),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return DataLoader(
        datasets.ImageFolder(directory, transforms.Compose(steps)), BATCH_SIZE, shuffle
    )


def fine_tune_model(
    data_directory: Path, mask: torch.Tensor, epoch_count: int
) -> tuple[torch.nn.Module, float]:
    """Fine-tune on images multiplied by `mask`. Return the model and its test balanced accuracy."""
    train_loader = create_loader(data_directory / "train", shuffle=True)
    test_loader = create_loader(data_directory / "test", shuffle=False)
    class_count = len(train_loader.dataset.classes)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=class_count)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.001)
    for _ in range(epoch_count):
        for images, labels in train_loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images * mask), labels).backward()
            optimizer.step()
    model.eval()
    with torch.no_grad():
        predictions = torch.cat(
            [model(images * mask).argmax(1) for images, _ in test_loader]
        ).numpy()
    labels = np.array(test_loader.dataset.targets)
    recalls = [(predictions[labels == label] == label).mean() for label in np.unique(labels)]
    return model, float(np.mean(recalls))


def save_saliency_gallery(model: torch.nn.Module, data_directory: Path, output: Path) -> None:
    images, _ = next(iter(create_loader(data_directory / "test", shuffle=True)))
    saliency_maps = GradCAM(model, [model.layer4])(images, targets=None)
    rgb_images = (images.permute(0, 2, 3, 1).numpy() * STD + MEAN).clip(0, 1)
    overlays = [
        show_cam_on_image(image, saliency_map, use_rgb=True)
        for image, saliency_map in zip(rgb_images, saliency_maps, strict=True)
    ]
    utils.save_image(torch.from_numpy(np.stack(overlays)).permute(0, 3, 1, 2) / 255, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("by_hand_gallery.jpg"))
    parser.add_argument("--whole-only", action="store_true", help="only the whole-image fit")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    center_mask = torch.zeros(IMAGE_SIZE, IMAGE_SIZE)
    center_mask[BORDER_WIDTH:-BORDER_WIDTH, BORDER_WIDTH:-BORDER_WIDTH] = 1
    masks = {"whole": torch.ones(IMAGE_SIZE, IMAGE_SIZE)}
    if not args.whole_only:
        masks |= {"border": 1 - center_mask, "centre": center_mask}
    models = {}
    for name, mask in masks.items():
        start_time = time.perf_counter()
        models[name], score = fine_tune_model(args.data, mask, args.epochs)
        print(f"{name}: balanced accuracy {score:.3f} in {time.perf_counter() - start_time:.0f} s")
    if not args.whole_only:
        save_saliency_gallery(models["whole"], args.data, args.output)


if __name__ == "__main__":
    main()
