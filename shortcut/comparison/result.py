"""The result of `compare`, and its files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from shortcut.comparison.finding_changes import FindingChange
from shortcut.comparison.models import ModelComparison
from shortcut.exceptions import InputError
from shortcut.schema import format_estimate
from shortcut.utils.files import write_atomically
from shortcut.utils.text import capitalize_first, format_count

COMPARISON_FILE = "comparison.json"
FORMAT = {"format": "shortcut comparison 1"}


@dataclass(frozen=True)
class Comparison:
    """The result of `shortcut.compare`.

    Attributes
    ----------
    before_verdict, after_verdict : str
    findings : tuple of FindingChange
        The `id`, `title`, `before`, `after` and `change` of each finding of either audit.
    models : ModelComparison or None
        The scores `before` and `after` on the shared test images, and their `difference`.
    caveats : tuple of str
        What limits the comparison of the models, or why there is none.
    """

    before_verdict: str
    after_verdict: str
    findings: tuple[FindingChange, ...]
    models: ModelComparison | None
    caveats: tuple[str, ...]

    def describe_models(self) -> list[str]:
        """Return the lines that the command prints about the models."""
        if not (models := self.models):
            return list(self.caveats)
        difference = models.difference
        if difference.low <= 0 <= difference.high:
            conclusion = "The interval includes 0, so neither is shown to be better."
        else:
            is_better = (difference.value > 0) == models.higher_is_better
            conclusion = f"The second model is {'better' if is_better else 'worse'}."
        return [
            f"{capitalize_first(models.metric)} on {format_count(models.image_count, 'test image')}"
            f" of both audits, in {format_count(models.unit_count, 'group')}:",
            f"  Before      {format_estimate(models.before)}  {models.before_model}",
            f"  After       {format_estimate(models.after)}  {models.after_model}",
            f"  Difference  {format_estimate(difference)}  {conclusion}",
            *self.caveats,
        ]

    def save(self, output_directory: str | Path) -> Path:
        """Write comparison.json and return its path. Only an earlier comparison is replaced."""
        path = Path(output_directory, COMPARISON_FILE)
        if path.exists() and not _is_comparison_file(path):
            raise InputError(f"{path} is not from `shortcut compare`. Choose another `output=`.")
        write_atomically(path, json.dumps(FORMAT | asdict(self), indent=1))
        return path


def _is_comparison_file(path: Path) -> bool:
    try:
        return FORMAT.items() <= json.loads(path.read_bytes()).items()
    except (OSError, ValueError, AttributeError):
        return False
