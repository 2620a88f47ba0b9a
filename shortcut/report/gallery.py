"""gallery.html: every flagged image, pair and prediction, as data that the page's script shows."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from shortcut.report.directory import GALLERY_FILE
from shortcut.report.templating import render_page
from shortcut.report.thumbnails import THUMBNAIL_DIRECTORY, get_map_name, get_thumbnail_name
from shortcut.schema import Finding
from shortcut.schema.model_outputs import ATTENTION_PREFIX, ModelOutputs
from shortcut.schema.review import PAIR_CHECKS, REVIEW_FORMAT, Decision
from shortcut.splits.relations import LIKELY_RELATION
from shortcut.utils.hashing import hash_values

IMAGE_COLUMNS = ["path", "label", "split", "digest", "width", "height"]
LIKELY_CUE = "likely same subject"
"""The cue of the only finding that rests on unverified pairs."""

type Record = dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class GalleryContent:
    """What a gallery shows.

    Attributes
    ----------
    name, root, task : str
        Those of the dataset.
    images : DataFrame
        `IMAGE_COLUMNS`. A numeric column that is named after a finding's cue is its score.
    model_name : str
    decisions : sequence of Decision
        The review that the audit applied.
    """

    name: str
    root: str
    task: str
    images: pd.DataFrame
    findings: Sequence[Finding] = ()
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    outputs: ModelOutputs = field(default_factory=ModelOutputs)
    model_name: str = ""
    decisions: Sequence[Decision] = ()

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The rows of `outputs.saliency`, then the other predictions outside the training set."""
        table = self.outputs.predictions
        if table.empty:
            return self.outputs.saliency
        has_map = table["path"].isin(self.outputs.saliency.get("path", ()))
        table = table[~has_map & (table["split"] != "train")]
        scores = table.drop(columns=["path", "label", "split", "prediction"])
        confidence = scores.apply(pd.to_numeric, errors="coerce").max(axis=1).astype(float)
        table = table[["path", "label", "prediction"]].assign(
            confidence=confidence.where(confidence.between(0, 1))
        )
        return pd.concat([self.outputs.saliency, table], ignore_index=True)

    @cached_property
    def shown_images(self) -> pd.DataFrame:
        """The rows of `images` that any view shows, indexed by path."""
        paths = {path for finding in self.findings for path in finding.images}
        paths.update(self.pairs.get("a", ()), self.pairs.get("b", ()))
        paths.update(self.predictions.get("path", ()))
        images = self.images if len(self.images) else pd.DataFrame(columns=IMAGE_COLUMNS)
        images = images[images["path"].isin(paths)].drop_duplicates("path")
        if "fold" in images and images["split"].eq("").all():
            images = images.assign(split=("fold " + images["fold"]).where(images["fold"] != "", ""))
        return images.set_index("path", drop=False)

    def count_pairs(self, finding: Finding) -> tuple[int, int]:
        """Return the number of pairs that `finding` shows, and of those that are across splits."""
        pairs = _select_finding_pairs(finding, self.pairs)
        if pairs.empty:
            return 0, 0
        first, second = (pairs[end].map(self.shown_images["split"]) for end in "ab")
        return len(pairs), int(((first != second) & (first != "") & (second != "")).sum())


def _select_finding_pairs(finding: Finding, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of pairs.csv on which `finding` rests."""
    if finding.kind not in PAIR_CHECKS or pairs.empty:
        return pairs[:0]
    pairs = pairs[pairs["a"].isin(finding.images) & pairs["b"].isin(finding.images)]
    if finding.kind == "duplicates":
        return pairs[pairs["relation"] == "copy"]
    return pairs if finding.cue == LIKELY_CUE else pairs[pairs["relation"] != LIKELY_RELATION]


def create_gallery_link(view: str, **filters: str) -> str:
    """Return the relative URL of the gallery's "images", "pairs" or "saliency" view."""
    return f"{GALLERY_FILE}#{urlencode({'view': view, **filters})}"


def render_gallery(
    content: GalleryContent, thumbnails: Collection[str], commands: dict[str, str]
) -> str:
    """Return the page.

    `thumbnails` are the names of the files that exist. `commands` has the command lines that the
    page suggests, by subcommand. Without "audit" there is no report, and nothing to review.
    """
    images = content.shown_images
    indices = {path: index for index, path in enumerate(images["path"])}
    pairs = content.pairs.reset_index(drop=True)
    if len(pairs):
        pairs = pairs[pairs["a"].isin(indices) & pairs["b"].isin(indices)].reset_index(drop=True)
    has_thumbnail = images["digest"].map(get_thumbnail_name).isin(thumbnails)
    image_table = images[IMAGE_COLUMNS].astype({"width": int, "height": int})
    attention = [name for name in content.predictions if name.startswith(ATTENTION_PREFIX)]
    data = {
        "storageKey": f"shortcut-review:{hash_values(content.root)}",
        "reviewFormat": REVIEW_FORMAT,
        "thumbnailDirectory": THUMBNAIL_DIRECTORY,
        "hasClasses": content.task != "regression",
        "images": _encode_table(image_table.assign(hasThumbnail=has_thumbnail)),
        "findings": [_describe_finding(item, images, pairs, indices) for item in content.findings],
        "pairs": _describe_pairs(pairs, indices),
        "predictions": _describe_predictions(content, indices, attention),
        "regions": {n: n.removeprefix(ATTENTION_PREFIX).replace("_", " ") for n in attention},
        "decisions": list(map(asdict, content.decisions)),
    }
    return render_page(
        "gallery/page.html",
        styles=("base.css", "gallery/page.css"),
        scripts=tuple(f"gallery/{n}.js" for n in ("items", "review", "tiles", "viewer", "page")),
        content=content,
        data=data,
        commands=commands,
    )


def _encode_table(table: pd.DataFrame) -> Record:
    """Return a list per column, which halves the page's size against a dictionary per row."""
    return table.astype(object).where(table.notna(), None).to_dict("list")


def _parse_numbers(column: pd.Series) -> pd.Series:
    """A stored table is read as text. Infinite values become missing."""
    numbers = pd.to_numeric(column, errors="coerce").astype(float).round(4)
    return numbers.where(numbers.abs() < float("inf"))


def _describe_finding(
    finding: Finding, images: pd.DataFrame, pairs: pd.DataFrame, indices: dict[str, int]
) -> Record:
    paths = pd.Series(finding.images, dtype=object)
    flags = pd.DataFrame({"image": paths.map(indices)})
    if finding.boxes:
        flags["boxes"] = paths.map(finding.boxes)
    if finding.levels:
        prefix = "group " if finding.category == "overlap" else ""
        flags["level"] = [prefix + level for level in finding.levels]
    if finding.cue in images.columns.difference(["path", "label", "split", "group", "digest"]):
        flags["score"] = _parse_numbers(paths.map(images[finding.cue]))
    fields = ("id", "kind", "cue", "severity", "title", "summary")
    return {name: getattr(finding, name) for name in fields} | {
        "flags": _encode_table(flags.dropna(subset="image").astype({"image": int})),
        "pairs": _select_finding_pairs(finding, pairs).index.tolist(),
    }


def _describe_pairs(pairs: pd.DataFrame, indices: dict[str, int]) -> Record:
    if pairs.empty:
        return {}
    ends = {end: pairs[end].map(indices) for end in "ab"}
    table = pairs[["relation", "edit"]].assign(**ends, score=_parse_numbers(pairs["score"]))
    return _encode_table(table)


def _describe_predictions(
    content: GalleryContent, indices: dict[str, int], attention: list[str]
) -> Record:
    source = content.predictions
    if source.empty:
        return {}
    table = source.filter(["prediction", "target"]).assign(image=source["path"].map(indices))
    for name in source.columns.intersection(["confidence", *attention]):
        table[name] = _parse_numbers(source[name])
    table["map"] = pd.Series(list(map(get_map_name, content.outputs.saliency_maps)), dtype=object)
    if content.task == "regression":
        table["prediction"] = _parse_numbers(table["prediction"]).map("{:.4g}".format)
    else:
        labels, predictions = (source[n].map(_split_classes) for n in ("label", "prediction"))
        # In multi-label data, an empty label means that no class is present.
        is_known = (source["label"] != "") | (content.task != "classification")
        if content.task != "unlabelled":
            table["isCorrect"] = (labels == predictions).astype(object).where(is_known)
    return _encode_table(table.dropna(subset="image").astype({"image": int}))


def _split_classes(label: object) -> frozenset[str]:
    return frozenset(str(label).split("|"))
