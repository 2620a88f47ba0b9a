"""An audit's result, and the directory that stores it."""

__lazy_modules__ = [
    "shortcut.features.store",
    "shortcut.report.gallery",
    "shortcut.report.html",
    "shortcut.report.migration",
    "shortcut.report.writing",
]

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from shortcut.features.store import FeatureStore
from shortcut.io.tables import read_table
from shortcut.report.contents import ReportContents, read_contents
from shortcut.report.gallery import GalleryContent
from shortcut.report.html import render_notebook_view
from shortcut.report.migration import upgrade_contents
from shortcut.report.summary import rank_findings
from shortcut.report.writing import read_model_outputs, write_audit
from shortcut.schema.model_outputs import ModelOutputs


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report(ReportContents):
    """The result of `shortcut.audit`. In a notebook it displays as the HTML report.

    Attributes
    ----------
    verdict : {"leak", "inconclusive", "suspect", "partial", "clean"}
    findings : tuple of Finding
        One per cause, the most severe first.
    checks : tuple of CheckStatus
    assessment : Assessment or None
        The model's score, as measured and without the leaks. None in a quick audit.
    dataset : DatasetSummary
    images, pairs : DataFrame
        The contents of images.csv and pairs.csv.
    outputs : ModelOutputs
        The assessed model's `predictions`, `saliency`, `saliency_maps` and `ablations`.
    review : ReviewSummary or None
        What the `review` setting accepted and rejected.
    settings, versions : dict

    Examples
    --------
    >>> import shortcut
    >>> shortcut.audit("images/", quick=True).save("saved-audit/")
    >>> report = Report.open("saved-audit/")
    >>> report.verdict, report.exit_code()
    ('leak', 1)
    """

    images: pd.DataFrame = field(default_factory=pd.DataFrame)
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    outputs: ModelOutputs = field(default_factory=ModelOutputs)

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Read an audit directory of this release or an earlier one."""
        directory = Path(folder)
        contents = upgrade_contents(read_contents(directory))
        paths = {name: directory / f"{name}.csv" for name in ("images", "pairs")}
        tables = {name: read_table(path) for name, path in paths.items() if path.exists()}
        return cls(**vars(contents), **tables, outputs=read_model_outputs(directory))

    def save(self, folder: str | Path) -> None:
        """Write the pages, tables and figures of the audit to the directory `folder`.

        The gallery's thumbnails are made from the dataset's files, if those are unchanged.
        """
        save_report(self, Path(folder))

    def __repr__(self) -> str:
        lines = [f"  {finding.severity}: {finding.summary}" for finding in self.findings]
        return "\n".join([f"Report on {self.dataset.name}: {self.verdict}", *lines])

    def _repr_html_(self) -> str:
        return render_notebook_view(self)


def save_report(report: Report, directory: Path, store: "FeatureStore | None" = None) -> None:
    """Write the audit directory. Given `store`, thumbnails come from its cache."""
    write_audit(directory, report, create_gallery_content(report), store)


def create_gallery_content(report: Report) -> GalleryContent:
    return GalleryContent(
        name=report.dataset.name,
        root=report.dataset.root,
        task=report.dataset.task,
        images=report.images,
        findings=rank_findings(report),
        pairs=report.pairs,
        outputs=report.outputs,
        model_name=report.assessment.model if report.assessment else "",
        decisions=report.review.decisions if report.review else (),
    )
