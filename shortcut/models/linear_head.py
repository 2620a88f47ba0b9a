"""Combine the frozen backbone and a linear probe into one module, for saliency maps."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import nn

from shortcut.models.backbone import Backbone
from shortcut.models.classifier import Classifier
from shortcut.stats.ridge import RidgeProbe


def attach_linear_head(backbone: Backbone, probe: RidgeProbe, classes: Sequence[str]) -> Classifier:
    head = nn.utils.skip_init(nn.Linear, *probe.coefficients.shape)
    head.weight.data = torch.tensor(probe.coefficients.T)
    head.bias.data = torch.tensor(probe.intercept)

    def preprocess_image(image: Image.Image) -> torch.Tensor:
        return backbone.create_batch([backbone.preprocess(np.asarray(image))])[0]

    return Classifier(nn.Sequential(backbone.module, head), preprocess_image, classes)
