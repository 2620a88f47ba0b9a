"""A plain PyTorch training loop that first asserts that no patient is in two splits.

shortcut split images/ -o splits.csv
python scripts/recipes/train_loop.py images/ splits.csv
"""

import argparse

import timm
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import RandomHorizontalFlip

import shortcut

BATCH_SIZE = 32


@torch.no_grad()
def compute_balanced_accuracy(model: torch.nn.Module, loader: DataLoader, device: str) -> float:
    model.eval()
    predictions = torch.cat([model(images.to(device)).argmax(1).cpu() for images, _ in loader])
    labels = torch.tensor(loader.dataset.targets)
    recalls = [(predictions[labels == label] == label).float().mean() for label in labels.unique()]
    return torch.stack(recalls).mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", help="the image directory")
    parser.add_argument("splits", nargs="?", help="a split file, if the dataset has no split")
    parser.add_argument("--arch", default="mobilenetv3_small_100.lamb_in1k")
    parser.add_argument("--from-scratch", action="store_true", help="download no weights")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--side", type=int, default=224, help="the input size in pixels")
    args = parser.parse_args()
    torch.manual_seed(0)

    datasets = shortcut.torch_datasets(
        args.images, args.splits, side=args.side, augment=RandomHorizontalFlip()
    )
    patients = {split: dataset.patients for split, dataset in datasets.items()}
    shortcut.assert_disjoint(**patients, group=str)  # The ID of a video without one is its path.
    train_dataset = datasets.pop("train")
    train_loader = DataLoader(
        train_dataset,
        BATCH_SIZE,
        sampler=train_dataset.sampler(),
        drop_last=len(train_dataset) > BATCH_SIZE,
    )

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(
        args.arch, not args.from_scratch, num_classes=len(train_dataset.classes)
    )
    optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=3e-4)
    for epoch in range(1, args.epochs + 1):
        model.train()
        for images, labels in train_loader:
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        # The test split is evaluated only after the last epoch.
        for split in ("val", "test") if epoch == args.epochs else ("val",):
            if split in datasets:
                score = compute_balanced_accuracy(model, DataLoader(datasets[split], 64), device)
                print(f"epoch {epoch}: {split} balanced accuracy {score:.3f}")


if __name__ == "__main__":
    main()
