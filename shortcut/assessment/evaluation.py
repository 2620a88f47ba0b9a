"""A model together with the images that it is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shortcut.assessment.baselines import fit_frozen_baseline, fit_tuned_baseline
from shortcut.assessment.decisions import create_threshold_offsets
from shortcut.assessment.evaluation_split import (
    EvaluationSplit,
    select_baseline_split,
    select_user_split,
)
from shortcut.assessment.prediction_files import StoredPredictions
from shortcut.assessment.predictors import Predictor, get_labels, is_regression
from shortcut.assessment.user_model import UserModel, wrap_predictions, wrap_runner
from shortcut.checks.base import CheckSkipped
from shortcut.context import AuditContext
from shortcut.schema import Estimate, RowFinding
from shortcut.stats.scoring import RegressionScorer, Scorer

LARGE_COST_FRACTION = 0.1
"""A cost is large from this fraction of 0.5 for a score, or of the chance level for an error."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The inputs of every measurement in this package."""

    context: AuditContext
    split: EvaluationSplit
    predictor: Predictor
    scorer: Scorer | RegressionScorer

    @property
    def sign(self) -> int:
        """The factor that makes a gain in the metric positive."""
        return 1 if self.scorer.higher_is_better else -1

    def estimate_score(self, rows: np.ndarray) -> Estimate:
        return self.scorer(rows, self.predictor.predict_scores(rows))

    def is_inconclusive(self, cost: Estimate) -> bool:
        """Return whether the interval of `cost` includes both zero and a large cost."""
        scale = (
            0.5 if self.scorer.higher_is_better else self.scorer.get_chance_level(self.split.test)
        )
        return cost.low <= 0 and cost.high >= LARGE_COST_FRACTION * scale


def create_evaluation(
    context: AuditContext,
    findings: Sequence[RowFinding],
    model: UserModel | None,
    fine_tune: bool = False,
) -> Evaluation:
    """Select the test set, and fit the baseline unless `model` is given."""
    data, settings = context.data, context.settings
    if not data.task.is_trainable:
        raise CheckSkipped(
            "Models are assessed for classification and regression, and the task is "
            f"{data.task.name}.",
            is_applicable=False,
        )
    if model is not None:
        test_mask = np.array([path in model.test_paths for path in context.paths], bool)
        split = select_user_split(context, findings, model.get_splits(context.paths), test_mask)
        source = model.source
        if isinstance(source, StoredPredictions):
            predictor = wrap_predictions(context, source)
        else:
            predictor = wrap_runner(context, source)
    elif context.is_quick:
        raise CheckSkipped("It needs a neural network.", "Audit without `--quick`.")
    else:
        split = select_baseline_split(context, findings)
        if fine_tune:
            predictor = fit_tuned_baseline(context, split)
        else:
            predictor = fit_frozen_baseline(context, split.train)
    scorer: Scorer | RegressionScorer = context.scorer
    if is_regression(data):
        scorer = RegressionScorer(get_labels(data), context.units, settings.seed)
    return Evaluation(context, split, apply_threshold(predictor), scorer)


def apply_threshold(predictor: Predictor) -> Predictor:
    offsets = create_threshold_offsets(predictor.context.data, predictor.context.settings)
    return predictor if offsets is None else replace(predictor, offsets=offsets)
