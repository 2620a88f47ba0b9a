"""Locate a timm model's weights, which are the only download."""

__lazy_modules__ = ["timm"]

from pathlib import Path

import huggingface_hub
import timm

from shortcut.exceptions import InputError

WEIGHTS_FILE = "model.safetensors"
CONNECT_TIMEOUT = 3
"""Seconds. The download itself retries for minutes, so one request without retries precedes it."""
HEADERS = {"user-agent": "shortcut"}
"""The default user agent describes the installed software."""


def resolve_weights(name: str, weights: Path | None = None) -> Path:
    """Return `weights`, or else the published weights of `name`, downloaded if not yet cached."""
    if weights:
        if weights.suffix != ".safetensors" or not weights.is_file():
            raise InputError(f"`weights=` takes a .safetensors file, and {weights} is not one.")
        return weights
    # A name with a tag identifies its repository, which saves importing timm.
    repository = f"timm/{name}" if "." in name else _get_repository(name)
    try:
        cached_path = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE)
        if isinstance(cached_path, str):
            return Path(cached_path)
        url = huggingface_hub.hf_hub_url(repository, WEIGHTS_FILE)
        huggingface_hub.get_hf_file_metadata(url, timeout=CONNECT_TIMEOUT, headers=HEADERS)
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE, headers=HEADERS))
    except Exception as error:  # The hub and its HTTP client share no base class.
        raise InputError(
            f"Cannot download the weights of {name} ({type(error).__name__}). Without a network, "
            f"audit with `quick=True`, or copy {WEIGHTS_FILE} from huggingface.co/{repository} "
            "and pass it as `weights=`."
        ) from error


def validate_architecture(name: str) -> None:
    if not timm.is_model(name):
        raise InputError(f"timm has no architecture called {name!r}.")


def _get_repository(name: str) -> str:
    validate_architecture(name)
    config = timm.get_pretrained_cfg(name)
    if not (config and config.hf_hub_id):
        raise InputError(f"timm has no published weights for {name}. Pass them as `weights=`.")
    return config.hf_hub_id
