"""Save and restore the state of a training run, as one safetensors file."""

import json
from collections import defaultdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from shortcut.models.storage import serialize_tensors
from shortcut.utils.files import write_atomically


class Checkpoint:
    """The latest weights, the best weights, the optimizer state and the validation losses."""

    def __init__(self, path: Path, run_id: str) -> None:
        self.path, self.run_id = path, run_id
        self.best_weights: dict[str, torch.Tensor] = {}

    def save(
        self, module: nn.Module, optimizer: torch.optim.Optimizer, losses: list[float]
    ) -> None:
        """Write the state, and update `best_weights` if the last of `losses` is the minimum."""
        latest_weights = module.state_dict()
        if losses[-1] <= min(losses):
            self.best_weights = {
                name: tensor.cpu().clone() for name, tensor in latest_weights.items()
            }
        sections = {"latest": latest_weights, "best": self.best_weights}
        sections |= optimizer.state_dict()["state"]
        tensors = {
            f"{section}/{name}": tensor
            for section, state in sections.items()
            for name, tensor in state.items()
        }
        metadata = {"run": self.run_id, "losses": json.dumps(losses)}
        write_atomically(self.path, serialize_tensors(tensors, metadata))

    def restore(self, module: nn.Module, optimizer: torch.optim.Optimizer) -> list[float]:
        """Load the state of `run_id` and return its losses, or [] if there is nothing to resume."""
        sections: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("run") != self.run_id:
                    return []
                for key in file.offset_keys():
                    section, name = key.split("/", 1)
                    sections[section][name] = file.get_tensor(key).clone()
        except (FileNotFoundError, SafetensorError):
            return []
        module.load_state_dict(sections.pop("latest"))
        self.best_weights = sections.pop("best")
        optimizer_state = {int(index): moments for index, moments in sections.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
        return json.loads(metadata["losses"])
