"""The context of the commands that run a model and no check."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shortcut.checks.base import CheckSkipped
from shortcut.config import Settings
from shortcut.context import AuditContext
from shortcut.data.dataset import Dataset
from shortcut.exceptions import InputError
from shortcut.pipeline import create_context, open_feature_store
from shortcut.utils.progress import ProgressCallback


def separate_model(arguments: Mapping[str, Any]) -> tuple[Mapping[str, Any], Any]:
    """Return `arguments` without a `model` that is an object, which is no setting, and that."""
    if isinstance(arguments["model"], str | Path):
        return arguments, None
    return {**arguments, "model": None}, arguments["model"]


def remove_audit_settings(settings: Settings) -> Settings:
    """Reset the settings that only an audit uses, so that its config can be shared."""
    update: dict[str, Any] = {"predictions": None, "subgroup": ()}
    if settings.predictions:
        update |= {"classes": (), "held_out": ()}
    if settings.mode == "quick":
        update["mode"] = "default"
    return settings.model_copy(update=update)


@contextmanager
def open_model_context(
    data: Dataset, settings: Settings, output: Path | None, progress: ProgressCallback
) -> Iterator[AuditContext]:
    """Decode the images, without matching, artifact detection or the backbone.

    What an audit would skip is an error here, since there is nothing else to report.
    """
    with open_feature_store(data, settings, output, progress, extractors=()) as store:
        try:
            yield create_context(store, settings, stages=())
        except CheckSkipped as skip:
            raise InputError(f"{skip.reason} {skip.remedy}".strip()) from skip
