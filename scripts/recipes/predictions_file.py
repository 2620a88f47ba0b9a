"""Write the predictions of any model, here a scikit-learn one, and audit that file.

    python scripts/recipes/predictions_file.py IMAGES -o DIR

IMAGES has train/CLASS/ and test/CLASS/. The audit at the end is the same as

    shortcut audit IMAGES -o DIR/audit --predictions DIR/scores.csv
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import shortcut


def read_pixels(paths: list[Path]) -> np.ndarray:
    return np.array([np.ravel(Image.open(p).convert("RGB").resize((16, 16))) for p in paths]) / 255


def train_and_audit(images: Path, output: Path):
    """Return the model's own test score, and the audit's report."""
    train, test = (sorted(images.glob(f"{name}/*/*")) for name in ("train", "test"))
    model = LogisticRegression(max_iter=1000)
    model.fit(read_pixels(train), [path.parent.name for path in train])
    scores = pd.DataFrame(model.predict_proba(read_pixels(test)), columns=model.classes_)
    output.mkdir(parents=True, exist_ok=True)
    scores.assign(path=test).to_csv(output / "scores.csv", index=False)

    report = shortcut.audit(images, output=output / "audit", predictions=output / "scores.csv")
    labels = [path.parent.name for path in test]
    return balanced_accuracy_score(labels, scores.idxmax(axis=1)), report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    score, report = train_and_audit(**vars(parser.parse_args()))
    print(f"Own score {score:.3f}, audit's {report.assessment.reported.value:.3f}\n{report}")
