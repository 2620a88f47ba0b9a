"""Audit a model that is not PyTorch's, here a scikit-learn one, through a function of images.

    python scripts/recipes/score_function.py IMAGES -o DIR

IMAGES has train/CLASS/ and test/CLASS/. Keras, ONNX and Ultralytics models are wrapped likewise.
On the command line, `--model file.py:function` names a function that returns `predict_scores`.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import shortcut


def extract_pixels(images) -> np.ndarray:
    return np.array([np.ravel(Image.fromarray(image).resize((16, 16))) for image in images]) / 255


def read_split(directory: Path) -> tuple[np.ndarray, list[str]]:
    paths = sorted(directory.glob("*/*"))
    images = (np.asarray(Image.open(path).convert("RGB")) for path in paths)
    return extract_pixels(images), [path.parent.name for path in paths]


def train_and_audit(images: Path, output: Path):
    """Return the model's own test score, and the audit's report."""
    model = LogisticRegression(max_iter=1000).fit(*read_split(images / "train"))

    def predict_scores(batch: list[np.ndarray]) -> np.ndarray:
        return model.predict_proba(extract_pixels(batch))

    classes = model.classes_.tolist()
    report = shortcut.audit(images, output=output / "audit", model=predict_scores, classes=classes)
    pixels, labels = read_split(images / "test")
    return balanced_accuracy_score(labels, model.predict(pixels)), report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    score, report = train_and_audit(**vars(parser.parse_args()))
    print(f"Own score {score:.3f}, audit's {report.assessment.reported.value:.3f}\n{report}")
