"""The per-image results of assessing a model, which are saved beside report.json."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

ATTENTION_PREFIX = "attention_"
"""Starts the name of each column of saliency.csv that holds a fraction of attention."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelOutputs:
    """Tables that are written as NAME.csv unless they are empty, and the saliency maps.

    Attributes
    ----------
    predictions : DataFrame
        `path`, `label`, `split`, `prediction` and a score per class.
    saliency : DataFrame
        A row per map: `path`, `label`, `prediction`, `confidence`, and a column such as
        `attention_on_artifact` per region, which is NaN if the image lacks the region.
    saliency_maps : ndarray of float16, shape (len(saliency), height, width)
        From 0 to 1. Each map covers its whole image, whatever the aspect ratio.
    ablations : DataFrame
        A row per `view`.
    """

    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    saliency: pd.DataFrame = field(default_factory=pd.DataFrame)
    saliency_maps: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0), np.float16))
    ablations: pd.DataFrame = field(default_factory=pd.DataFrame)
