"""The stages of an audit in order: extract features, match and group, check, assess, report."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np
import pandas as pd

from shortcut.artifacts.collection import (
    EDGE_SIGNATURE,
    Artifacts,
    collect_artifacts,
    create_detector,
)
from shortcut.assessment.user_model import apply_model_splits, prepare_model
from shortcut.assessment.workflow import assess_model
from shortcut.checks import annotated_cue
from shortcut.checks.base import CheckSkipped, CheckSpec
from shortcut.checks.registry import BUILT_IN_CHECKS
from shortcut.checks.runner import CheckOutcomes, run_checks
from shortcut.config import Settings, resolve_settings
from shortcut.context import AuditContext, Stage
from shortcut.data.annotations.subjects import get_subject_rows, has_annotations
from shortcut.data.dataset import Dataset
from shortcut.data.loading import load_dataset
from shortcut.exceptions import InputError
from shortcut.features.cache import Cache, CorruptCacheError, delete_cache
from shortcut.features.extractors import Extractor
from shortcut.features.store import FeatureStore, build_feature_store
from shortcut.groups.refinement import add_likely_pairs, list_split_pairs, refine_groups
from shortcut.groups.resolution import resolve_groups
from shortcut.matching.search import (
    FINGERPRINT,
    Embeddings,
    create_empty_pairs,
    find_related_pairs,
)
from shortcut.models.backbone import Backbone
from shortcut.models.weights import resolve_weights
from shortcut.report.assembly import assemble_report
from shortcut.report.directory import validate_output_directory
from shortcut.report.report import Report, save_report
from shortcut.review.file import read_decisions
from shortcut.review.reviewer import Reviewer
from shortcut.schema import Assessment, CheckStatus
from shortcut.schema.model_outputs import ModelOutputs
from shortcut.stats.label_association import LabelAssociationTest
from shortcut.stats.sampling import RowSampler
from shortcut.stats.scoring import Scorer
from shortcut.utils.crashes import capture_crash
from shortcut.utils.executors import start_worker_pool
from shortcut.utils.progress import ProgressCallback, ignore_progress

ASSESSMENT_TITLE = "model assessment"
DECODE_EXTRACTORS = (FINGERPRINT, EDGE_SIGNATURE)
"""These need no network, and run in the pass that decodes the files."""


def run_audit(
    data: Dataset,
    settings: Settings,
    output: Path | None = None,
    *,
    model: Any = None,
    checks: Sequence[CheckSpec] = BUILT_IN_CHECKS,
    progress: ProgressCallback = ignore_progress,
) -> Report:
    """Audit `data`, and save the report in `output` if that is given."""
    model = settings.model if model is None else model
    if model is not None and settings.mode == "quick":
        raise InputError("`quick=True` runs no network, so it cannot test `model=`. Drop one.")
    if output:
        validate_output_directory(output, data.root)
    if settings.mode != "quick":
        resolve_weights(settings.backbone, settings.weights)  # fails before the long decoding pass
    decisions = read_decisions(settings.review)
    model = prepare_model(model, data, settings)
    checks = [*checks, annotated_cue.SPEC] if settings.boxes else checks

    def run_stages() -> Report:
        with open_feature_store(data, settings, output, progress) as store:
            reviewer = Reviewer(decisions, store.keys)
            context = apply_model_splits(create_context(store, settings, reviewer=reviewer), model)
            if settings.deploy:
                deployment_store = _load_deployment(settings.deploy, store, settings)
                context = replace(context, deployment=create_context(deployment_store, settings))
            outcomes = run_checks(context, checks)
            findings = reviewer.filter_findings(outcomes.findings, context.paths)
            outcomes = replace(outcomes, findings=findings)
            outcomes, assessment, outputs = _run_assessment(context, outcomes, model)
            report = assemble_report(context, outcomes, assessment)
            report = replace(report, outputs=outputs, review=reviewer.create_summary())
            if output:
                save_report(report, output, store)
            return report

    try:
        return run_stages()
    except CorruptCacheError as error:
        delete_cache(error.directory)
        return run_stages()


def find_related_paths(
    data: Dataset, settings: Settings, progress: ProgressCallback
) -> pd.DataFrame:
    """Run only the matching stage, and return the paths `a` and `b` of each related pair."""
    decisions = read_decisions(settings.review)
    with open_feature_store(data, settings, progress=progress) as store:
        backbone = Backbone(settings.backbone, settings.weights, device=settings.device)
        embeddings = None if settings.mode == "quick" else compute_embeddings(store, backbone)
        pairs = Reviewer(decisions, store.keys).filter_pairs(find_related_pairs(store, embeddings))
        groups = refine_groups(resolve_groups(store.data, pairs), store, pairs, embeddings)
        return list_split_pairs(groups, pairs, store.data.images["path"].to_numpy())


@contextmanager
def open_feature_store(
    data: Dataset,
    settings: Settings,
    output: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    extractors: Sequence[Extractor] = DECODE_EXTRACTORS,
) -> Iterator[FeatureStore]:
    """Decode the images into the cache: in `cache_dir`, else in `output`, else a temporary one."""
    with ExitStack() as stack:
        directory = settings.cache_dir or (output and output / "cache")
        directory = directory or Path(stack.enter_context(TemporaryDirectory(prefix="shortcut-")))
        cache = stack.enter_context(closing(Cache(directory)))
        workers = stack.enter_context(start_worker_pool(settings.cluster, settings.workers))
        yield build_feature_store(
            data,
            extractors,
            cache,
            workers,
            progress,
            keep_images=settings.mode != "quick",
            batch_size=settings.batch_size,
        )


def create_context(
    store: FeatureStore,
    settings: Settings,
    pairs: pd.DataFrame | None = None,
    reviewer: Reviewer | None = None,
    *,
    stages: Collection[Stage] = get_args(Stage),
) -> AuditContext:
    """Run those of `stages` that the mode allows. Given `pairs`, matching is skipped.

    A stage that crashes is recorded and left empty, so that the checks that do not need it run.
    """
    data, seed, use_network = store.data, settings.seed, settings.mode != "quick"
    backbone = Backbone(settings.backbone, settings.weights, device=settings.device)
    failures: dict[Stage, str] = {}

    @contextmanager
    def run_stage(stage: Stage) -> Iterator[None]:
        with capture_crash(f"The {stage} stage") as crash:
            yield
        if crash.message:
            failures[stage] = crash.message

    embeddings, artifacts = None, Artifacts()
    if use_network:
        extractors: dict[Stage, Extractor] = {
            "embeddings": backbone,
            "artifacts": create_detector(settings.device),
        }
        # One pass decodes each cached image once. If it crashes, the stage at fault does so again.
        with capture_crash("Feature extraction"):
            networks = [extractors[stage] for stage in stages if stage in extractors]
            store.extract_features(networks, "Running the networks")
    if use_network and "embeddings" in stages:
        with run_stage("embeddings"):
            embeddings = compute_embeddings(store, backbone)
    if pairs is None and "pairs" in stages:
        with run_stage("pairs"):
            pairs = find_related_pairs(store, embeddings)
    reviewer = reviewer or Reviewer((), store.keys)
    pairs = reviewer.filter_pairs(create_empty_pairs() if pairs is None else pairs)
    groups = resolve_groups(data, pairs)
    if "pairs" in stages:
        with run_stage("pairs"):
            groups = refine_groups(groups, store, pairs, embeddings)
            pairs = reviewer.filter_pairs(add_likely_pairs(pairs, groups))
    if "artifacts" in stages:
        with run_stage("artifacts"):
            artifacts = collect_artifacts(
                store, groups.units, seed, use_network=use_network, device=settings.device
            )
    artifacts = replace(artifacts, groups=reviewer.filter_detections(artifacts.groups, store.sizes))

    # In multi-label data, an image with no class is a negative for every class.
    labeled_mask = data.targets.any(axis=1) | data.multilabel
    if has_annotations(data):
        labeled_mask = get_subject_rows(data)
    splits = _get_splits_or_folds(data.images)
    return AuditContext(
        settings=settings,
        store=store,
        paths=data.images["path"].to_numpy(),
        splits=splits,
        unchecked=_list_unchecked_rows(store),
        labeled_mask=labeled_mask,
        backbone=backbone,
        embeddings=embeddings.values if embeddings else None,
        pairs=pairs,
        groups=groups,
        artifacts=artifacts,
        association_test=LabelAssociationTest(
            data.targets, groups.units, labeled_mask, splits, seed
        ),
        sampler=RowSampler(data.targets, groups.units, store.keys, seed),
        scorer=Scorer(data.targets, groups.units, data.multilabel, seed),
        failures=failures,
    )


def compute_embeddings(store: FeatureStore, backbone: Backbone) -> Embeddings:
    store.extract_features([backbone], "Running the backbone")
    return Embeddings(backbone.key, np.stack(list(store.load_features(backbone))))


def _get_splits_or_folds(images: pd.DataFrame) -> np.ndarray:
    if (images["split"] != "").any():
        return images["split"].to_numpy()
    return ("fold " + images["fold"]).where(images["fold"] != "", "").to_numpy()


def _list_unchecked_rows(store: FeatureStore) -> pd.DataFrame:
    unreadable = store.unreadable.assign(split=_get_splits_or_folds(store.unreadable))
    rows = pd.concat([unreadable, store.data.unmatched], ignore_index=True)
    return rows.reindex(columns=["path", "split", "group", "sequence"])


def _load_deployment(directory: Path, store: FeatureStore, settings: Settings) -> FeatureStore:
    options = resolve_settings(
        table="none", task="unlabelled", frames_per_file=settings.frames_per_file
    )
    data = load_dataset(directory, options, require_labels=False)
    return build_feature_store(
        data,
        DECODE_EXTRACTORS,
        store.cache,
        store.workers,
        store.progress,
        keep_images=settings.mode != "quick",
        batch_size=settings.batch_size,
        reference=store,
    )


def _run_assessment(
    context: AuditContext, outcomes: CheckOutcomes, model: Any
) -> tuple[CheckOutcomes, Assessment | None, ModelOutputs]:
    """Add reliance and cost to the findings, or else a status that says why that failed."""
    with capture_crash("The assessment") as crash:
        try:
            result = assess_model(context, outcomes.findings, model)
            return replace(outcomes, findings=result.findings), result.assessment, result.outputs
        except CheckSkipped as skip:
            status = skip.create_status("baseline", ASSESSMENT_TITLE)
    if crash.message:
        status = CheckStatus("baseline", "error", crash.message, title=ASSESSMENT_TITLE)
    return replace(outcomes, statuses=[*outcomes.statuses, status]), None, ModelOutputs()
