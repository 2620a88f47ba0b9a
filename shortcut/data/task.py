"""The learning task of a dataset, which determines its metric and loss."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """What a model predicts. `Dataset.targets` holds the strata of every task.

    Attributes
    ----------
    name : str
        The value of `task=`, and of `dataset.task` in report.json.
    metric, loss : str or None
        The score's display name, and the name of the loss in `torch.nn.functional`. None if
        models are neither trained nor assessed for this task.
    """

    name: str
    metric: str | None = None
    loss: str | None = None

    @property
    def is_trainable(self) -> bool:
        """Whether `train` and model assessment support this task."""
        return self.loss is not None


CLASSIFICATION = Task("classification", "balanced accuracy", "cross_entropy")
MULTILABEL = Task("multilabel", "mean AUC", "binary_cross_entropy_with_logits")
REGRESSION = Task("regression", "mean absolute error", "l1_loss")
DETECTION = Task("detection")
SEGMENTATION = Task("segmentation")
UNLABELED = Task("unlabelled")

TASKS = {
    task.name: task
    for task in (CLASSIFICATION, MULTILABEL, REGRESSION, DETECTION, SEGMENTATION, UNLABELED)
}
