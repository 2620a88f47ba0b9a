"""One patient, or other group, is in two splits."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.groups.inferred_ids import has_patient_ids
from shortcut.groups.nouns import get_group_noun
from shortcut.groups.resolution import find_mixed_groups
from shortcut.groups.similarity import MIN_MEAN_RANK
from shortcut.schema import Effect, Gallery, RowFinding, Table
from shortcut.stats.metrics import estimate_proportion
from shortcut.utils.identifiers import encode_ids, encode_strings
from shortcut.utils.text import format_count
from shortcut.visualization.galleries import EXAMPLE_COUNT, create_tile

MIN_CROSSING_FRACTION = 0.25
REMEDY = "Split by patient with `shortcut split`, or let `shortcut fix` do it, then train again."


def check_group_overlap(context: AuditContext) -> CheckResult:
    # An ID is a leak whether or not its image can be read, so the unchecked rows are appended.
    unchecked = context.unchecked
    splits = np.concatenate([context.splits, unchecked["split"]])
    if len(set(splits) - {""}) < 2:
        raise CheckSkipped("The data has no split.", "Make one with `shortcut split`.")
    patients = encode_ids([*context.data.images["group"], *unchecked["group"]])
    row_count = len(context.data)
    # A group that is only a video, volume or series is compared too, but is not a patient ID.
    is_undeclared = [*(context.groups.declared < 0), *unchecked["group"].eq(unchecked["sequence"])]
    declared = np.where(is_undeclared, -1, patients)
    is_declared = has_patient_ids(declared)
    mask = find_mixed_groups(patients, splits)
    ids = context.data.export_groups().to_numpy()
    noun = get_group_noun(context.data) if (declared[mask] >= 0).any() else "file"
    findings = [_create_finding(context, patients, splits, ids, noun)] if mask.any() else []
    if is_declared:
        findings += _create_id_notes(context)
    findings += _check_inferred_ids(context, mask[:row_count]) or _check_sequences(context)

    if is_declared:
        patient_count = format_count(patients.max() + 1, get_group_noun(context.data))
        coverage, remedy = f"Compared the IDs of {patient_count} across the splits.", ""
        if blank_count := (declared[:row_count] < 0).sum():
            coverage += f" {blank_count:,} images have no ID and could not be checked."
            remedy = "Fill in the missing IDs."
        if unassigned_count := (context.splits == "").sum():
            coverage += f" {unassigned_count:,} images are in no split."
            remedy = remedy or "Assign every image to a split, or exclude it."
        return CheckResult(findings, coverage, remedy=remedy)
    cause = "Almost every ID has a single image, so the IDs may only identify images"
    if (declared < 0).all():
        cause = "No patient IDs were given"
    confirmed = context.groups.similar.confirmed if context.groups.similar else []
    plausible = [*confirmed[-1:], *(ids for ids in context.groups.inferred if ids.defines_units)]
    options = [f"perhaps `{ids.option}`" for ids in plausible]
    remedy = f"Declare the IDs: {options[0] if options else '`--group` or `--group-pattern`'}."
    if findings:
        return CheckResult(findings, f"{cause}. Other overlap may remain.", remedy=remedy)
    raise CheckSkipped(f"{cause}, and a patient may still be in two splits.", remedy)


def _create_finding(
    context: AuditContext,
    codes: np.ndarray,
    splits: np.ndarray,
    ids: np.ndarray,
    noun: str,
) -> RowFinding:
    """`codes` and `splits` may go on past the readable rows, for which `ids` has display names."""
    mask, row_count = find_mixed_groups(codes, splits), len(context.data)
    membership = pd.crosstab(codes[mask], splits[mask]) > 0
    names = sorted(membership.columns, key=lambda name: (name != "train", name == "test", name))
    shared_counts = [
        f"{first} and {second} share {count:,}"
        for first, second in combinations(names, 2)
        if (count := (membership[first] & membership[second]).sum())
    ]
    is_held_out, subject = splits == names[-1], "patient" if noun in ("ID", "group") else noun
    affected_count = (mask & is_held_out).sum()
    unit_count = context.count_units(is_held_out[:row_count]) or len(set(codes[is_held_out]))

    table_rows, tiles = [], []
    for code in np.unique(codes[:row_count][mask[:row_count]])[:EXAMPLE_COUNT]:
        rows = np.flatnonzero(mask & (codes == code))
        id_splits, firsts, sizes = np.unique(splits[rows], return_index=True, return_counts=True)
        spellings = " = ".join(sorted(set(ids[rows[rows < row_count]])))
        table_rows.append((spellings, ", ".join(map("{1} in {0}".format, id_splits, sizes))))
        shown = [row for row in rows[firsts] if row < row_count][:2]
        caption = f"{spellings}: {' and '.join(splits[shown])}"
        images = list(map(context.store.load_image, shown))
        tiles.append(create_tile(context, shown[0], caption, images))
    return RowFinding(
        cue="patient",
        severity="leak",
        title=f"The same {subject}s are in two splits",
        summary=f"{format_count(len(membership), f'{noun} is', f'{noun}s are')} in more than one "
        f"split, with {affected_count:,} of the {is_held_out.sum():,} {names[-1]} images.",
        remedy=REMEDY,
        effect=Effect(
            f"the fraction of {names[-1]} images whose {subject} is in another split too",
            estimate_proportion(affected_count / is_held_out.sum(), unit_count),
        ),
        evidence=(f"{noun[0].upper()}{noun[1:]}s in common: {'; '.join(shared_counts)}.",),
        exhibits=(
            Gallery(f"One {subject}, two splits", tuple(tiles)),
            Table(f"Some of the shared {subject}s", ("ID", "images"), tuple(table_rows)),
        ),
        mask=mask[:row_count],
        levels=codes[:row_count],
    )


def _check_inferred_ids(context: AuditContext, explained_mask: np.ndarray) -> list[RowFinding]:
    """Report the best inferred ID that crosses the split, as a leak if pixels confirm it.

    An unconfirmed one is a suspect, or only a note beside declared IDs.
    """
    if (similar := context.groups.similar) is None:
        return []
    named = [ids for ids in context.groups.inferred if ids.is_named]
    crossing = [
        candidate
        for candidate in dict.fromkeys([*named, *reversed(similar.confirmed)])
        if (find_mixed_groups(candidate.codes, context.splits) & ~explained_mask).any()
    ]
    # The pixels chose among all candidates, so all of them share the false-alarm probability.
    alpha = context.alpha / max(len(context.groups.inferred), 1)
    split_codes = encode_strings(context.splits.tolist())
    # A coarse level above a disjoint finer one may be a site, which a split may share.
    is_finest_crossing = any(ids in crossing for ids in similar.confirmed[:1])
    suspects = []
    for candidate in crossing:
        codes = np.where(explained_mask, -1, candidate.codes)
        evidence = similar.test.measure_evidence(codes, alpha, split_codes, by_name=True)
        if not (candidate.is_named or evidence.mean_rank >= MIN_MEAN_RANK):
            continue
        ids = candidate.ids
        if not candidate.is_from_path:  # the cells of an undeclared column stay out of outputs
            ids = np.array([f"ID {code + 1}" for code in pd.factorize(ids)[0]], object)
        finding = _create_finding(context, candidate.codes, context.splits, ids, "ID")
        finding = replace(
            finding,
            summary=f"Going by {candidate.source}, {finding.summary}",
            remedy=f"Declare the IDs with `{candidate.option}`. {REMEDY}",
            evidence=(*finding.evidence, evidence.description),
        )
        is_subject = candidate.is_named or candidate.is_fine_grained or is_finest_crossing
        if evidence.is_confirmed and is_subject:
            return [finding]
        doubt = "They may be sites." if evidence.is_confirmed else "The images do not confirm it."
        suspects.append(
            replace(
                finding,
                severity="note" if has_patient_ids(context.groups.declared) else "suspect",
                title="Possible patient IDs are in two splits",
                summary=f"{finding.summary} {doubt}",
                remedy=f"If these are patient IDs, pass `{candidate.option}`. {REMEDY}",
            )
        )
    return suspects[:1]


def _check_sequences(context: AuditContext) -> list[RowFinding]:
    """Report consecutively numbered, similar images that cross the split."""
    if (similar := context.groups.similar) is None:
        return []
    codes = similar.sequences.codes
    mask = find_mixed_groups(codes, context.splits)
    # One link may join the ends of two sequences by chance. A split by image cuts most of them.
    if mask.sum() <= MIN_CROSSING_FRACTION * (codes >= 0).sum():
        return []
    names = np.array([f"sequence {code + 1}" for code in codes], object)
    finding = _create_finding(context, codes, context.splits, names, "sequence")
    is_named = similar.sequences.named_mask[mask].mean() > 0.5
    return [
        replace(
            finding,
            cue="consecutive frames",
            severity="leak" if is_named else "suspect",
            title=f"Consecutive {'frames' if is_named else 'images'} are in two splits",
            summary=f"Images with consecutive numbers in their names look alike. {finding.summary}",
            remedy="Split again with `shortcut split`, which keeps sequences together.",
        )
    ]


def _create_id_notes(context: AuditContext) -> list[RowFinding]:
    """Return notes on IDs that are blank, or spelled in several ways."""
    notes = []
    patients, ids = context.groups.declared, context.data.export_groups()
    if (is_blank := patients < 0).any():
        notes.append(
            RowFinding(
                cue="blank IDs",
                severity="note",
                title="Some images have no patient ID",
                summary=f"{is_blank.sum():,} of {len(is_blank):,} images have no patient ID, so "
                "their patients may be in two splits undetected.",
                remedy="Fill in the IDs, or keep these images out of the test set.",
                mask=is_blank,
            )
        )
    is_respelled = ~is_blank & (ids.groupby(patients).transform("nunique") > 1).to_numpy()
    if is_respelled.any():
        spellings = ids[is_respelled].groupby(patients[is_respelled]).unique()
        notes.append(
            RowFinding(
                cue="ID spellings",
                severity="note",
                title="Some patient IDs are spelled in several ways",
                summary="IDs that differ only in zeros, case or spaces, such as "
                f"{' and '.join(map(repr, spellings.iloc[0][:3]))}, were taken as one patient "
                f"({len(spellings):,} in all).",
                remedy="Spell each ID one way, or rename those that are different people.",
                mask=is_respelled,
            )
        )
    return notes


SPEC = CheckSpec(
    name="group_overlap",
    title="patients in two splits",
    run=check_group_overlap,
    category="overlap",
    merge_priority=0,
    repair="resplit",
    cue_names=("patient", "blank IDs", "ID spellings", "consecutive frames"),
)
