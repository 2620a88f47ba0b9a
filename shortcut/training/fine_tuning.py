"""Fine-tune a timm model into a directory, from which an interrupted run resumes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch

from shortcut.exceptions import InputError
from shortcut.models.backbone import create_pretrained_model
from shortcut.models.classifier import Classifier
from shortcut.models.defaults import SPLIT_FILE
from shortcut.models.device import select_device
from shortcut.models.storage import CONFIG_FILE, WEIGHTS_FILE, load_model, save_model
from shortcut.training.checkpoint import Checkpoint
from shortcut.training.inputs import TrainingConfig, TrainingData
from shortcut.training.trainer import Trainer
from shortcut.utils.files import write_atomically
from shortcut.utils.progress import ProgressCallback

RECORD_FILE, CHECKPOINT_FILE = "training.json", "checkpoint.safetensors"


@dataclass(frozen=True)
class FineTuningResult:
    """The best model, and the validation `losses` before the first epoch and after each one."""

    classifier: Classifier
    losses: list[float]
    resumed_epoch_count: int


def read_record(directory: Path) -> dict[str, Any]:
    """Return the training.json that an earlier run wrote in `directory`, or {}."""
    try:
        record = json.loads((directory / RECORD_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and {"run", "recipe"} <= set(record) else {}


def write_record(directory: Path, record: dict[str, Any]) -> None:
    write_atomically(directory / RECORD_FILE, json.dumps(record, indent=2, default=str))


def validate_model_directory(directory: Path) -> None:
    """Raise InputError if training into `directory` would replace another program's files."""
    names = (CONFIG_FILE, WEIGHTS_FILE, SPLIT_FILE, RECORD_FILE, CHECKPOINT_FILE)
    existing_names = [name for name in names if (directory / name).exists()]
    if existing_names and not read_record(directory):
        raise InputError(
            f"{directory} contains a {existing_names[0]} that `shortcut train` did not write. "
            "Choose another `output=`."
        )


def fine_tune(
    training_data: TrainingData,
    config: TrainingConfig,
    directory: Path,
    progress: ProgressCallback,
    *,
    overwrite: bool = False,
) -> FineTuningResult:
    """Train into `directory`, resuming the checkpoint of the same run or reusing its result.

    The finished model of another run is replaced only with `overwrite`, once this one finishes.
    """
    run_id = training_data.compute_run_id(config)
    record = {"run": run_id, "recipe": config.recipe}
    stored_record, has_model = read_record(directory), (directory / WEIGHTS_FILE).exists()
    is_same_run = stored_record.get("run") == run_id
    if has_model and is_same_run and (losses := stored_record.get("validation_loss")):
        return FineTuningResult(load_model(directory), losses, len(losses) - 1)
    if has_model and not (is_same_run or overwrite):
        raise InputError(
            f"{directory} contains a finished model from other data or options. "
            "Pass `overwrite=True` to replace it, or choose another `output=`."
        )

    preprocessor, output_names = training_data.image_cache.preprocessor, training_data.output_names
    has_fixed_size = getattr(timm.models.get_pretrained_cfg(config.arch), "fixed_input_size", False)
    model_args = {"img_size": preprocessor.size[0]} if has_fixed_size and config.side else {}
    device = select_device(config.device)
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())), torch.enable_grad():
        torch.manual_seed(config.seed)
        module = create_pretrained_model(
            config.arch, config.weights, num_classes=len(output_names), **model_args
        )
        if not has_model:
            write_record(directory, record)
        # On MPS, the backward pass of some layers fails with channels-last tensors.
        layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
        module.to(device, memory_format=layout)
        checkpoint = Checkpoint(directory / CHECKPOINT_FILE, run_id)
        trainer = Trainer(module, training_data, config)
        losses, resumed_epoch_count = trainer.fit(checkpoint, progress)
    write_record(directory, record)  # The previous record must not describe the new weights.
    save_model(directory, module, preprocessor, output_names, model_args)
    write_record(directory, record | {"validation_loss": losses})
    checkpoint.path.unlink()
    return FineTuningResult(load_model(directory), losses, resumed_epoch_count)
