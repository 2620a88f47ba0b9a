"""Tell whether an image model's score is real."""

# Training code that only calls the guard imports nothing heavier than NumPy.
__lazy_modules__ = [
    "shortcut.api.ablate",
    "shortcut.api.audit",
    "shortcut.api.compare",
    "shortcut.api.fix",
    "shortcut.api.saliency",
    "shortcut.api.split",
    "shortcut.data.dataset",
    "shortcut.data.loading",
    "shortcut.models.classifier",
    "shortcut.models.storage",
    "shortcut.report.report",
    "shortcut.schema",
    "shortcut.splits.guard",
    "shortcut.splits.kfold",
    "shortcut.splits.splitting",
    "shortcut.training.datasets",
    "shortcut.training.workflow",
]

from shortcut.api.ablate import ablate
from shortcut.api.audit import audit
from shortcut.api.compare import compare
from shortcut.api.fix import fix
from shortcut.api.saliency import saliency
from shortcut.api.split import split
from shortcut.data.dataset import Dataset
from shortcut.data.loading import load
from shortcut.exceptions import InputError, LeakageError
from shortcut.models.classifier import Classifier
from shortcut.models.storage import load_model
from shortcut.report.report import Report
from shortcut.schema import Finding
from shortcut.splits.guard import assert_disjoint
from shortcut.splits.kfold import PatientKFold
from shortcut.splits.splitting import verify
from shortcut.training.datasets import torch_datasets
from shortcut.training.workflow import train

__all__ = [
    "Classifier",
    "Dataset",
    "Finding",
    "InputError",
    "LeakageError",
    "PatientKFold",
    "Report",
    "ablate",
    "assert_disjoint",
    "audit",
    "compare",
    "fix",
    "load",
    "load_model",
    "saliency",
    "split",
    "torch_datasets",
    "train",
    "verify",
]
