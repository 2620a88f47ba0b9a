"""Train a small transformers ViT, and audit the directory that `save_pretrained` writes.

    python scripts/recipes/transformers_model.py IMAGES -o DIR

IMAGES has train/CLASS/ and test/CLASS/. The directory holds the preprocessing and the classes, so
the audit at the end is the same as

    shortcut audit IMAGES -o DIR/audit --model DIR/model
"""

import argparse
from pathlib import Path

import torch
from sklearn.metrics import balanced_accuracy_score
from torch.utils.data import DataLoader
from torchvision import datasets
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

import shortcut


def train_and_audit(images: Path, output: Path, size: int = 224, epochs: int = 20):
    """Return the test score of the loop itself, and the audit's report."""
    processor = ViTImageProcessor(size={"height": size, "width": size})

    def preprocess_image(image):
        return processor(image, return_tensors="pt")["pixel_values"][0]

    train, test = (datasets.ImageFolder(images / n, preprocess_image) for n in ("train", "test"))
    config = ViTConfig(
        image_size=size,
        patch_size=8,
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=2,
        id2label=dict(enumerate(train.classes)),
    )
    model = ViTForImageClassification(config)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for _ in range(epochs):
        for batch, labels in DataLoader(train, 16, shuffle=True):
            optimizer.zero_grad()
            model(batch, labels=labels).loss.backward()
            optimizer.step()
    with torch.no_grad():
        logits = torch.cat([model.eval()(batch).logits for batch, _ in DataLoader(test, 16)])
    model.save_pretrained(output / "model")
    processor.save_pretrained(output / "model")

    report = shortcut.audit(images, output=output / "audit", model=output / "model")
    return balanced_accuracy_score(test.targets, logits.argmax(dim=1)), report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    score, report = train_and_audit(**vars(parser.parse_args()))
    print(f"Own score {score:.3f}, audit's {report.assessment.reported.value:.3f}\n{report}")
