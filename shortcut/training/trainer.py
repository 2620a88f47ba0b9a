"""The training loop."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from shortcut.exceptions import InputError
from shortcut.models.device import create_autocast, select_device
from shortcut.training.checkpoint import Checkpoint
from shortcut.training.inputs import TrainingConfig, TrainingData
from shortcut.training.objective import Objective
from shortcut.utils.progress import ProgressCallback, ignore_progress

ACCELERATOR_EPOCHS = 20
CPU_TARGET_STEPS, MIN_CPU_EPOCHS, MAX_CPU_EPOCHS = 60, 5, 15
"""On a CPU, the default epoch count gives about CPU_TARGET_STEPS steps, within these limits."""

LEARNING_RATE = 4e-4
LEARNING_RATE_WITHOUT_BATCH_NORM = 5e-5
"""Without batch normalization, LEARNING_RATE destroys the pretrained features."""
WARMUP_FRACTION = 0.15
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0

MAX_EPOCHS_WITHOUT_IMPROVEMENT = 3
MIN_EPOCH_FRACTION = 0.6
"""Early stopping starts after this fraction: a plateau at a high learning rate is not final."""

MAX_HEAD_SAMPLES = 4000


class Trainer:
    """Fine-tunes a timm `module` in place, with AdamW and a cosine schedule with warmup."""

    def __init__(self, module: Any, training_data: TrainingData, config: TrainingConfig) -> None:
        self.module, self.training_data, self.config = module, training_data, config
        self.device, self.objective = select_device(config.device), Objective(training_data)
        self.steps_per_epoch = max(len(training_data.train_rows) // config.batch_size, 1)
        on_cpu = self.device.type == "cpu"
        cpu_epochs = np.clip(
            CPU_TARGET_STEPS // self.steps_per_epoch, MIN_CPU_EPOCHS, MAX_CPU_EPOCHS
        )
        self.epoch_count = config.epochs or (int(cpu_epochs) if on_cpu else ACCELERATOR_EPOCHS)
        if training_data.freeze_backbone:
            self.epoch_count = 0
        self.total_steps = self.epoch_count * self.steps_per_epoch

        layers = list(module.modules())
        self.batch_norms = [layer for layer in layers if isinstance(layer, nn.BatchNorm2d)]
        for layer in self.batch_norms:  # The running statistics must converge within one epoch.
            layer.momentum = float(np.clip(4 / self.steps_per_epoch, 0.1, 0.5))
        self.base_learning_rate = config.learning_rate or (
            LEARNING_RATE if self.batch_norms else LEARNING_RATE_WITHOUT_BATCH_NORM
        )
        self.optimizer = torch.optim.AdamW(
            module.parameters(), self.base_learning_rate, weight_decay=WEIGHT_DECAY
        )
        self.autocast = create_autocast(self.device)
        if on_cpu and any(getattr(layer, "groups", 1) > 1 for layer in layers):
            # On a CPU, the gradients of depthwise convolutions are slower in half precision.
            self.autocast = torch.autocast("cpu", enabled=False)
        uses_float16 = self.device.type == "cuda" and self.autocast.fast_dtype == torch.float16
        self.scaler = torch.GradScaler("cuda", enabled=uses_float16)

    def fit(self, checkpoint: Checkpoint, progress: ProgressCallback) -> tuple[list[float], int]:
        """Train and keep the best weights. Return the validation losses and the epochs resumed."""
        losses = checkpoint.restore(self.module, self.optimizer)
        if not losses:
            self._fit_head(progress)
            losses = [self._compute_validation_loss()]
            checkpoint.save(self.module, self.optimizer, losses)
        resumed_epoch_count = len(losses) - 1
        while not self._should_stop(losses):
            for step in self._train_epoch(len(losses) - 1):
                progress("Training", step + 1, self.total_steps)
            losses.append(self._compute_validation_loss())
            checkpoint.save(self.module, self.optimizer, losses)
        progress("Training", self.total_steps, self.total_steps)
        self.module.load_state_dict(checkpoint.best_weights)
        if self.objective.is_regression:
            self._restore_label_units()
        return losses, resumed_epoch_count

    def _should_stop(self, losses: list[float]) -> bool:
        completed_epochs = len(losses) - 1
        return completed_epochs >= self.epoch_count or (
            len(self.training_data.val_rows) > 0
            and completed_epochs > MIN_EPOCH_FRACTION * self.epoch_count
            and completed_epochs - int(np.argmin(losses)) >= MAX_EPOCHS_WITHOUT_IMPROVEMENT
        )

    def _fit_head(self, progress: ProgressCallback) -> None:
        """Initialize the head as a linear probe: a random head's gradients distort the features."""
        head, is_frozen = self.module.get_classifier(), self.training_data.freeze_backbone
        rows, rng = self.training_data.train_rows, np.random.default_rng(self.config.seed)
        if len(rows) > MAX_HEAD_SAMPLES:
            weights = self.objective.compute_weights(rows)
            rows = np.unique(_sample_rows(rows, weights, MAX_HEAD_SAMPLES, rng))
        rows = rng.permutation(rows)
        # Batch normalization adapts now, so that the head is fitted to training-time features.
        self.module.eval()
        for layer in self.batch_norms:
            layer.train(not is_frozen)
        features = self._extract_features(head, rows, progress)
        if features is None:
            if is_frozen:
                raise InputError(
                    f"The subgroups need a model with one linear head, which {self.config.arch} "
                    "lacks. Choose another `arch=`, or pass `subgroup='none'`."
                )
            return
        probe = self.objective.fit_head(features, rows)
        head.weight.data.copy_(torch.from_numpy(probe.coefficients.T).float())
        if head.bias is not None:
            head.bias.data.copy_(torch.from_numpy(probe.intercept).float())

    def _extract_features(
        self, head: Any, rows: np.ndarray, progress: ProgressCallback
    ) -> np.ndarray | None:
        """Return the inputs of `head`, or None unless it is linear in one vector per image."""
        if not isinstance(head, nn.Linear):
            return None
        batches: list[torch.Tensor] = []
        with head.register_forward_pre_hook(lambda _, args: batches.append(args[0].float().cpu())):
            self._compute_logits(rows, progress, "Fitting the head")
        features = torch.cat(batches).numpy()
        return features if features.shape == (len(rows), head.in_features) else None

    def _restore_label_units(self) -> None:
        """Fold the standardization of a continuous label into the last layer of each head."""
        heads = self.module.get_classifier()
        for head in heads if isinstance(heads, tuple) else [heads]:  # Distilled models have two.
            *_, layer = (layer for layer in head.modules() if hasattr(layer, "weight"))
            layer.weight.data *= self.objective.scale
            layer.bias.data = layer.bias.data * self.objective.scale + self.objective.offset

    def _train_epoch(self, epoch: int) -> Iterator[int]:
        """Yield after each step. Seeding by `epoch` makes a resumed run reproducible."""
        rng = np.random.default_rng([self.config.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        train_rows = self.training_data.train_rows
        # Sampling and loss weighting each apply the square root of the weight: oversampling alone
        # overfits rare images, and loss weighting alone leaves batches without any.
        weights = np.zeros(len(self.training_data.data))
        weights[train_rows] = np.sqrt(self.objective.compute_weights(train_rows))
        sampled_rows = _sample_rows(train_rows, weights[train_rows], len(train_rows), rng)
        weights /= weights[sampled_rows].mean()
        self.module.train()
        batches = np.array_split(sampled_rows, self.steps_per_epoch)
        for step, rows in enumerate(batches, epoch * self.steps_per_epoch):
            self.optimizer.param_groups[0]["lr"] = self._compute_learning_rate(step)
            with self.autocast:
                logits = self.module(self.training_data.image_cache.load_batch(rows, self.device))
            self.optimizer.zero_grad()
            losses = self.objective.compute_losses(logits, rows)
            self.scaler.scale((losses * losses.new_tensor(weights[rows])).mean()).backward()
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.module.parameters(), MAX_GRADIENT_NORM)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            yield step

    def _compute_learning_rate(self, step: int) -> float:
        fraction = (step + 0.5) / self.total_steps
        warmup_factor = min(fraction / WARMUP_FRACTION, 1)
        return self.base_learning_rate * warmup_factor * (1 + math.cos(math.pi * fraction)) / 2

    def _compute_validation_loss(self) -> float:
        """Without validation rows the loss is constant, so the last epoch is kept."""
        if not len(rows := self.training_data.val_rows):
            return 0.0
        self.module.eval()
        loss = self.objective.compute_validation_loss(self._compute_logits(rows), rows)
        if not math.isfinite(loss):
            raise InputError("Training diverged. Lower `learning_rate=`.")
        return loss

    def _compute_logits(
        self, rows: np.ndarray, progress: ProgressCallback = ignore_progress, task: str = ""
    ) -> torch.Tensor:
        image_cache = self.training_data.image_cache
        with create_autocast(self.device):
            return image_cache.compute_logits(self.module, rows, partial(progress, task))


def _sample_rows(
    rows: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `count` rows by systematic resampling. With equal `weights` this is a permutation."""
    order = rng.permutation(len(rows))
    cumulative_weights = np.cumsum(weights[order]) / weights.sum()
    indices = np.searchsorted(cumulative_weights[:-1], (np.arange(count) + rng.random()) / count)
    return rng.permutation(rows[order][indices])
