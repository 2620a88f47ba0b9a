"""Train a timm model with Lightning, and audit the checkpoint.

    python scripts/recipes/lightning_checkpoint.py IMAGES -o DIR

IMAGES has train/CLASS/ and test/CLASS/. The architecture and the classes are read from the
checkpoint's hyperparameters, so the audit at the end is the same as

    shortcut audit IMAGES -o DIR/audit --model DIR/model.ckpt --resize 224 --mean 0.5 --std 0.5
"""

import argparse
from pathlib import Path

import lightning
import timm
import torch
from sklearn.metrics import balanced_accuracy_score
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import shortcut


class ImageClassifier(lightning.LightningModule):
    def __init__(self, arch: str, classes: list[str], data_directory: Path) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.model = timm.create_model(arch, num_classes=len(classes))

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1])

    def predict_step(self, batch):
        return self.model(batch[0]).argmax(dim=1)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3, fused=True)


def train_and_audit(images: Path, output: Path, size: int = 224, epochs: int = 5):
    """Return the test score of Lightning's own loop, and the audit's report."""
    transform = transforms.Compose(
        [transforms.Resize((size, size)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    )
    train, test = (datasets.ImageFolder(images / name, transform) for name in ("train", "test"))
    model = ImageClassifier("resnet10t", train.classes, images)
    trainer = lightning.Trainer(max_epochs=epochs, logger=False, enable_checkpointing=False)
    trainer.fit(model, DataLoader(train, 16, shuffle=True, drop_last=True))
    trainer.save_checkpoint(output / "model.ckpt")
    predictions = torch.cat(trainer.predict(model, DataLoader(test, 16)))

    report = shortcut.audit(
        images,
        output=output / "audit",
        model=output / "model.ckpt",
        resize=size,
        mean=[0.5],
        std=[0.5],
    )
    return balanced_accuracy_score(test.targets, predictions), report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    score, report = train_and_audit(**vars(parser.parse_args()))
    print(f"Own score {score:.3f}, audit's {report.assessment.reported.value:.3f}\n{report}")
