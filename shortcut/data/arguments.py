"""Turn the keywords of a public function into its settings and its dataset."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from shortcut.config import DataOptions, Settings, resolve_settings
from shortcut.data.dataset import Dataset
from shortcut.data.loading import Source, load_dataset
from shortcut.exceptions import InputError


def resolve_arguments(
    data: Dataset | Source, arguments: Mapping[str, Any], *, require_labels: bool
) -> tuple[Dataset, Settings]:
    """Load `data` unless it is a Dataset, with those of `arguments` that are settings.

    They override the file `arguments["config"]` unless they are None.
    """
    options = {k: v for k, v in arguments.items() if k in Settings.model_fields and v is not None}
    keys = [key for key in options if key in DataOptions.model_fields]
    if keys and isinstance(data, Dataset):
        raise InputError(f"The data is already loaded: pass {', '.join(keys)} to load().")
    dataframes = [options.pop("table")] if isinstance(options.get("table"), pd.DataFrame) else []
    settings = resolve_settings(arguments.get("config"), **options)
    if not isinstance(data, Dataset):
        data = load_dataset(data, settings, require_labels=require_labels, dataframes=dataframes)
    return data, settings
