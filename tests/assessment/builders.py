"""Synthetic images, and models that read one color of them."""

import numpy as np
from torch import nn

from shortcut.models.classifier import Classifier
from shortcut.models.preprocessing import ResizePreprocessor
from shortcut.schema import RowFinding

TAG_BOX = (4, 4, 16, 16)
UNNORMALIZED = ResizePreprocessor((64, 64), (0, 0, 0), (1, 1, 1))


def create_image(rng, blue, tag=False, green=False):
    """Return gray noise with a square subject that may be blue, a red tag, and a green cast."""
    image = rng.integers(90, 110, (64, 64, 3), dtype=np.uint8)
    image[24:40, 24:40] = (100, 100, 230) if blue else (40, 40, 40)
    if tag:
        image[4:16, 4:16] = (250, 100, 100)
    image[..., 1] += 80 * np.uint8(green)
    return image


class ColorDetector(nn.Module):
    """Has a positive logit if some patch has much more of `channel` than of `reference`."""

    def __init__(self, channel, reference):
        super().__init__()
        self.convolution, self.activation = nn.Conv2d(3, 1, 4, stride=4), nn.ReLU()
        weight = self.convolution.weight.data.zero_()
        weight[0, channel], weight[0, reference] = 1 / 16, -1 / 16
        self.convolution.bias.data.fill_(-0.15)

    def forward(self, images):
        return 10 * self.activation(self.convolution(images)).mean(dim=(2, 3)) - 0.02


def create_model(color):
    channels = {"red": (0, 2), "green": (1, 0), "blue": (2, 0)}[color]
    return Classifier(ColorDetector(*channels), UNNORMALIZED)


def create_finding(mask, cue="tag", **fields):
    """Return a leak that predicts class b. The cue "tag" has boxes."""
    boxes = dict.fromkeys(np.flatnonzero(mask).tolist(), (TAG_BOX,)) if cue == "tag" else {}
    defaults = {"label": "b", "boxes": boxes, "severity": "leak", "title": cue}
    return RowFinding(cue=cue, mask=mask, summary="", remedy="", **defaults | fields)


def create_overlap_finding(mask, cue="patient", **fields):
    return create_finding(mask, cue, label=None, category="overlap", **fields)


def find_exhibit(result, title):
    return next((item for item in result.assessment.exhibits if item.title == title), None)
