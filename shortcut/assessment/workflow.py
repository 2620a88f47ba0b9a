"""The assessment stage of an audit: the score, what the model relies on, and what that costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shortcut.assessment.ablations import (
    create_ablation_exhibit,
    create_ablation_table,
    run_ablations,
)
from shortcut.assessment.attention import create_saliency_table
from shortcut.assessment.attention_exhibits import create_saliency_exhibits
from shortcut.assessment.counterfactual import NotEstimableError, estimate_without_leaks
from shortcut.assessment.decisions import create_prediction_table, get_positive_index
from shortcut.assessment.diagnostics import (
    compute_metrics,
    create_near_perfect_notes,
    suggest_class_order,
)
from shortcut.assessment.evaluation import Evaluation, create_evaluation
from shortcut.assessment.evaluation_split import is_crossing_finding
from shortcut.assessment.occlusion_gallery import create_occlusion_galleries
from shortcut.assessment.overlap_effect import add_overlap_costs, add_random_split_costs
from shortcut.assessment.reliance import add_reliance, predicts_label
from shortcut.assessment.subgroup_scores import create_worst_subgroup_charts, score_subgroups
from shortcut.assessment.summary import create_summary_tables
from shortcut.assessment.user_model import UserModel, prepare_model
from shortcut.context import AuditContext
from shortcut.groups.nouns import get_group_noun
from shortcut.schema import Assessment, Estimate, Exhibit, RowFinding
from shortcut.schema.model_outputs import ModelOutputs
from shortcut.utils.text import format_list


@dataclass(frozen=True, eq=False)
class AssessmentResult:
    """The assessment, the findings with their reliance and cost, and the per-image outputs."""

    assessment: Assessment
    findings: list[RowFinding]
    outputs: ModelOutputs


def assess_model(
    context: AuditContext, findings: Sequence[RowFinding], model: Any = None
) -> AssessmentResult:
    """Assess `model`, the `predictions` setting, or else a baseline. Raises CheckSkipped."""
    data, user_model = context.data, prepare_model(model, context.data, context.settings)
    evaluation = create_evaluation(
        context, findings, user_model, context.settings.mode == "thorough"
    )
    split, predictor, scorer = evaluation.split, evaluation.predictor, evaluation.scorer
    reported = evaluation.estimate_score(split.test)

    findings, edit_count = add_reliance(evaluation, add_overlap_costs(evaluation, findings))
    findings, random_split = add_random_split_costs(evaluation, findings)
    expected, method = _estimate_expected_score(evaluation, findings, edit_count)
    exhibits, outputs = _create_exhibits(evaluation, findings)
    positive_index = get_positive_index(data, context.settings)
    unseen_rows = np.setdiff1d(split.test, split.seen)
    has_unseen = len(split.seen) > 0 and scorer.can_score(unseen_rows)
    assessment = Assessment(
        model=predictor.name,
        metric=scorer.metric,
        chance=scorer.get_chance_level(split.test),
        reported=reported,
        expected=expected,
        explanation=f"Scored on {split.description}. {method} {random_split}".strip(),
        is_baseline=predictor.is_baseline,
        higher_is_better=scorer.higher_is_better,
        metrics=compute_metrics(evaluation, split.test),
        positive=None if positive_index is None else data.classes[positive_index],
        unseen=evaluation.estimate_score(unseen_rows) if has_unseen else None,
        group_noun=get_group_noun(data),
        subgroups=tuple(score_subgroups(evaluation)),
        assumptions=list_assumptions(evaluation, user_model),
    )
    assessment = replace(assessment, exhibits=(*exhibits, *create_summary_tables(assessment)))
    findings += create_near_perfect_notes(evaluation, reported, findings)
    return AssessmentResult(assessment, findings, outputs)


def list_assumptions(evaluation: Evaluation, model: UserModel | None) -> tuple[str, ...]:
    """Return how the user's model was read, and a warning if its class order looks wrong."""
    settings, lines = evaluation.context.settings, list(model.assumptions if model else ())
    if settings.threshold is not None:
        lines.append(f"Threshold: positive from a probability of {settings.threshold:g}.")
    if model is not None:
        lines.append(suggest_class_order(evaluation, model.source.output_classes))
    return tuple(filter(None, lines))


def _estimate_expected_score(
    evaluation: Evaluation, findings: Sequence[RowFinding], edit_count: int
) -> tuple[Estimate | None, str]:
    """Return the score without all leaks at once, and how it was estimated or why it cannot be."""
    leaks = [finding for finding in findings if finding.severity == "leak"]
    cues = [finding for finding in leaks if predicts_label(finding)]
    if others := [f.cue for f in leaks if f not in cues and not is_crossing_finding(f)]:
        names = format_list([cue.replace("_", " ") for cue in dict.fromkeys(others)])
        return None, f"No test set can be made from this data that is free of: {names}."
    has_overlap = any(map(is_crossing_finding, findings))
    if not cues and not has_overlap:
        return None, "No leak was found, so there is no correction to this score."
    seen_rows = evaluation.split.seen if has_overlap else None
    try:
        result = estimate_without_leaks(evaluation, cues, seen_rows, edit_count)
    except NotEstimableError as error:
        return None, str(error)
    if not result.steps:
        return result.score, "No leak joins the test set to another split, so the score stands."
    text = f"For the score without leaks, {'; '.join(result.steps)}."
    if sum(finding.cost is not None for finding in leaks) > 1:
        text += " Each leak's cost is measured with the others present, so they need not add up."
    return result.score, text


def _create_exhibits(
    evaluation: Evaluation, findings: Sequence[RowFinding]
) -> tuple[list[Exhibit], ModelOutputs]:
    context, predictor = evaluation.context, evaluation.predictor
    predictions = create_prediction_table(predictor, evaluation.split.test, "test")
    outputs = ModelOutputs(predictions=predictions.sort_values("path", ignore_index=True))
    exhibits: list[Exhibit] = []
    if not context.is_quick:
        ablations = run_ablations(evaluation)
        exhibits.append(create_ablation_exhibit(evaluation, ablations))
        outputs = replace(outputs, ablations=create_ablation_table(ablations))
    cues = [
        f for f in findings if predicts_label(f) and f.repair != "mask" and f.severity != "note"
    ]
    exhibits += create_worst_subgroup_charts(evaluation, cues)
    if context.settings.mode == "thorough":
        exhibits += create_occlusion_galleries(evaluation)
    if predictor.network is not None:
        saliency, saliency_exhibits = create_saliency_exhibits(evaluation, findings)
        exhibits += saliency_exhibits
        maps = sorted(saliency.maps, key=lambda attention: context.paths[attention.row])
        saliency = replace(saliency, maps=tuple(maps))
        outputs = replace(
            outputs,
            saliency=create_saliency_table(predictor, saliency.maps),
            saliency_maps=saliency.stack_values(),
        )
    return exhibits, outputs
