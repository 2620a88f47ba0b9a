"""Train a torchvision ResNet-18 in a plain loop with a center crop, and audit its checkpoint.

    python scripts/recipes/torchvision_checkpoint.py IMAGES -o DIR

IMAGES has train/CLASS/ and test/CLASS/. The audit at the end is the same as

    shortcut audit IMAGES -o DIR/audit --model DIR/model.pt --arch torchvision:resnet18 \\
        --resize 256 --center-crop 224
"""

import argparse
from pathlib import Path

import torch
from sklearn.metrics import balanced_accuracy_score
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

import shortcut


def train_and_audit(images: Path, output: Path, size: int = 224, epochs: int = 5):
    """Return the test score of the loop itself, and the audit's report."""
    resize = size * 256 // 224
    transform = transforms.Compose(
        [
            transforms.Resize(resize),
            transforms.CenterCrop(size),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    train, test = (datasets.ImageFolder(images / name, transform) for name in ("train", "test"))
    model = models.resnet18(num_classes=len(train.classes))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    for _ in range(epochs):
        for batch, labels in DataLoader(train, 16, shuffle=True, drop_last=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(batch), labels).backward()
            optimizer.step()
    with torch.no_grad():
        logits = torch.cat([model.eval()(batch) for batch, _ in DataLoader(test, 16)])
    output.mkdir(parents=True, exist_ok=True)
    torch.save({"model": model.state_dict(), "epoch": epochs}, output / "model.pt")

    report = shortcut.audit(
        images,
        output=output / "audit",
        model=output / "model.pt",
        arch="torchvision:resnet18",
        resize=resize,
        center_crop=size,
    )
    return balanced_accuracy_score(test.targets, logits.argmax(dim=1)), report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    score, report = train_and_audit(**vars(parser.parse_args()))
    print(f"Own score {score:.3f}, audit's {report.assessment.reported.value:.3f}\n{report}")
