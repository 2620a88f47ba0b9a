"""Compare the models of two audits on their shared test images, with a paired interval."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.comparison.image_matching import match_images, read_original_paths
from shortcut.data.task import MULTILABEL, REGRESSION
from shortcut.report.report import Report
from shortcut.schema import Estimate
from shortcut.stats.scoring import RegressionScorer, Scorer
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import encode_strings
from shortcut.utils.text import format_count

PREDICTION_COLUMNS = ("path", "label", "split", "prediction")


@dataclass(frozen=True)
class ModelComparison:
    """The scores of two models on the same images.

    Attributes
    ----------
    before_model, after_model, metric : str
    higher_is_better : bool
    before, after : Estimate
    difference : Estimate
        `after` minus `before`, with a paired 95% interval that resamples whole units.
    image_count, unit_count : int
        The shared test images, and the patients or other independent units among them.
    """

    before_model: str
    after_model: str
    metric: str
    higher_is_better: bool
    before: Estimate
    after: Estimate
    difference: Estimate
    image_count: int
    unit_count: int


def compare_models(before: Report, after: Report) -> tuple[ModelComparison | None, list[str]]:
    """Return the comparison with its caveats, or None with the reason."""
    reports = {"first": before, "second": after}
    for name, report in reports.items():
        if report.outputs.predictions.empty:
            return None, [
                f"No models are compared: the {name} audit has no predictions.csv. Quick audits "
                "and those of report format 1 have none."
            ]
    assert before.assessment is not None and after.assessment is not None
    task = before.dataset.task
    if task != after.dataset.task:
        return None, [f"No models are compared: the tasks are {task} and {after.dataset.task}."]

    tables = [_read_predictions(report) for report in reports.values()]
    pairs = match_images(*tables)
    first, second = tables[0].loc[pairs["before"]], tables[1].loc[pairs["after"]]
    same_label_mask = first["label"].to_numpy() == second["label"].to_numpy()
    first, second = first[same_label_mask], second[same_label_mask]
    if first["label"].nunique() < 2:
        return None, [
            f"No models are compared: the test sets share {format_count(len(first), 'image')} "
            "with equal labels, and two labels are needed. Audit both models on one dataset."
        ]

    units = find_connected_components(*(encode_strings(list(t["unit"])) for t in (first, second)))
    scorer, first_scores, second_scores = _create_scorer(before, after, first, second, units)
    rows = np.arange(len(first))
    comparison = ModelComparison(
        before_model=before.assessment.model,
        after_model=after.assessment.model,
        metric=scorer.metric,
        higher_is_better=scorer.higher_is_better,
        before=scorer(rows, first_scores),
        after=scorer(rows, second_scores),
        difference=scorer.estimate_difference(rows, second_scores, first_scores),
        image_count=len(rows),
        unit_count=len(np.unique(units)),
    )
    caveats = []
    if len(rows) < max(map(len, tables)):
        caveats.append(
            f"The test sets have {len(tables[0]):,} and {len(tables[1]):,} images. Only those in "
            "both, with equal labels, are scored."
        )
    if edited_count := (~pairs["is_identical"][same_label_mask]).sum():
        caveats.append(
            f"For {format_count(edited_count, 'image')}, matched by path or by changes.log, the "
            "files differ, and each model saw its own version."
        )
    caveats += [
        f"The {name} audit found related images across its splits, which inflates its score."
        for name, report in reports.items()
        if any((f.category, f.severity) == ("overlap", "leak") for f in report.findings)
    ]
    return comparison, caveats


def _read_predictions(report: Report) -> pd.DataFrame:
    """Return each test image's `digest`, `unit` and `original` path, and its predictions."""
    predictions = report.outputs.predictions.reset_index(drop=True)
    paths, images = predictions["path"], report.images.drop_duplicates("path").set_index("path")
    originals = read_original_paths(Path(report.dataset.root))
    # The prefix keeps a class named `unit` or `digest` apart from those columns.
    names = {c: f"score_{c}" for c in report.dataset.classes if c not in PREDICTION_COLUMNS}
    return predictions.rename(columns=names).assign(
        label=predictions["label"].astype(str),
        original=paths.map(lambda path: originals.get(path, "")),
        **{name: paths.map(images[name].astype(str)).fillna("") for name in ("digest", "unit")},
    )


def _create_scorer(
    before: Report, after: Report, first: pd.DataFrame, second: pd.DataFrame, units: np.ndarray
) -> tuple[Scorer | RegressionScorer, np.ndarray, np.ndarray]:
    """Return a scorer for the aligned tables `first` and `second`, and the scores of each."""
    labels, task = first["label"], before.dataset.task
    scorer: Scorer | RegressionScorer
    if task == REGRESSION.name:
        scorer = RegressionScorer(labels.to_numpy(dtype=float), units)
        scores = [table[["prediction"]].to_numpy(dtype=float) for table in (first, second)]
    elif task == MULTILABEL.name:
        classes = [name for name in before.dataset.classes if name in after.dataset.classes]
        targets = np.array([[name in label.split("|") for name in classes] for label in labels])
        scorer, columns = Scorer(targets, units, True), [f"score_{name}" for name in classes]
        scores = [table[columns].to_numpy(dtype=float) for table in (first, second)]
    else:
        # With a threshold, `prediction` is not the class with the highest score.
        values = [np.array(c, str) for c in (labels, first["prediction"], second["prediction"])]
        targets, *scores = (column[:, None] == np.unique(values) for column in values)
        scorer = Scorer(targets, units, False)
    return scorer, scores[0], scores[1]
