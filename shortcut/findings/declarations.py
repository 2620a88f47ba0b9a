"""Apply the `legitimate` and `irrelevant` settings to findings."""

from collections.abc import Iterable
from dataclasses import replace

from shortcut.config import Settings, suggest_name
from shortcut.exceptions import InputError
from shortcut.schema import RowFinding


def apply_declarations(finding: RowFinding, settings: Settings) -> RowFinding:
    """Return a legitimate cue's finding as a note, and an irrelevant cue's suspect as a leak."""
    names = set(map(_normalize_name, (finding.kind, finding.cue, *finding.sources)))
    for key, reason in settings.legitimate.items():
        if _normalize_name(key) in names:
            summary = f"{finding.summary} Declared legitimate: {reason}"
            remedy = "Nothing, as long as that reason holds."
            return replace(finding, severity="note", summary=summary, remedy=remedy)
    is_irrelevant = not names.isdisjoint(map(_normalize_name, settings.irrelevant))
    if finding.severity == "suspect" and finding.label and is_irrelevant:
        summary = f"{finding.summary} It is declared irrelevant to the label."
        return replace(finding, severity="leak", summary=summary)
    return finding


def validate_declarations(settings: Settings, cue_names: Iterable[str]) -> None:
    """Raise InputError for a declared key that is none of `cue_names`: it would have no effect."""
    known = {_normalize_name(name): name for name in cue_names}
    for setting in ("legitimate", "irrelevant"):
        for key in getattr(settings, setting):
            if _normalize_name(key) not in known:
                raise InputError(
                    f"{key!r} under `{setting}` is not a cue, a column or a check of this audit."
                    + (suggest_name(key, known.values()) or " Use a finding's `cue` or `kind`.")
                )


def _normalize_name(name: str) -> str:
    return name.casefold().replace("color", "colour")
