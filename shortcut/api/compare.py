"""`shortcut.compare`."""

from pathlib import Path

from shortcut.comparison.finding_changes import compare_findings
from shortcut.comparison.models import compare_models
from shortcut.comparison.result import Comparison
from shortcut.report.report import Report


def compare(
    before: Report | str | Path, after: Report | str | Path, *, output: str | Path | None = None
) -> Comparison:
    """Compare two audits: which findings went, stayed and appeared, and which model is better.

    The models are scored on the test images that both audits have, with a paired interval.

    Parameters
    ----------
    before, after : Report, str or Path
        The results of `shortcut.audit`, or their directories.
    output : str or Path, optional
        A directory to write comparison.json in.

    Returns
    -------
    Comparison
        `findings` has a `change` per finding. `models` has the `difference` of the scores, or is
        None for the reason in `caveats`.

    Examples
    --------
    >>> import shortcut
    >>> report = shortcut.audit("images/", quick=True)
    >>> {finding.change for finding in compare(report, report).findings}
    {'stayed'}
    """
    before, after = (r if isinstance(r, Report) else Report.open(r) for r in (before, after))
    models, caveats = compare_models(before, after)
    comparison = Comparison(
        before.verdict, after.verdict, compare_findings(before, after), models, tuple(caveats)
    )
    if output:
        comparison.save(output)
    return comparison
