"""Train the artifact detector on synthetic overlays drawn over public images.

    python -m scripts.detector_training.train DATA --fonts DejaVuSans.ttf FONT_DIR... -o WEIGHTS

DATA contains isic, kermany, beans, flowers and answers. The first font must have symbol glyphs.
docs/artifacts.md lists the commands that produced the shipped weights.
"""

import argparse
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch.nn import functional

from scripts.command_line import create_parser
from scripts.detector_training.backgrounds import ImagesBySource, load_backgrounds
from scripts.detector_training.canvas import DEFAULT_FONT
from scripts.detector_training.rng import DrawingRng
from scripts.detector_training.scenes import Scene, draw_scene
from shortcut.artifacts.detector import ArtifactNet, prepare_detector_input
from shortcut.models.device import create_autocast
from shortcut.utils.files import write_atomically

# (image_size, batch_size). Small crops have more overlays per pixel; large crops have more cells
# whose receptive field contains no padding.
BATCH_SHAPES = [(96, 32), (128, 20), (128, 20), (192, 10)]
REPLAY_BUFFER_SIZE = 1500
HARD_NEGATIVE_COPIES = 8
WARMUP_STEPS = 50
CHECKPOINT_INTERVAL = 250


class SceneSampler:
    """Samples batches in which half of the scenes are new and half come from a replay buffer.

    Drawing a scene takes about as long as training on it, so replay saves time.
    """

    def __init__(self, rng: DrawingRng, backgrounds: ImagesBySource, font_paths: list[str]) -> None:
        self._rng = rng
        self._draw_scene = partial(draw_scene, rng, backgrounds, font_paths)
        self._replay_buffers = {size: deque(maxlen=REPLAY_BUFFER_SIZE) for size, _ in BATCH_SHAPES}
        self._new_scenes: list[Scene] = []

    def sample_batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the detector's inputs and targets, both in NCHW layout. New scenes come first."""
        image_size, batch_size = self._rng.choice(BATCH_SHAPES)
        self._new_scenes = [self._draw_scene(image_size) for _ in range(batch_size // 2)]
        replay_buffer = self._replay_buffers[image_size]
        replay_buffer.extend(self._new_scenes)
        scenes = list(self._new_scenes)
        for image, target in self._rng.choices(replay_buffer, k=batch_size // 2):
            transform = self._rng.choice([np.fliplr, np.flipud, np.rot90])
            scenes.append(Scene(np.ascontiguousarray(transform(image)), transform(target)))
        images, targets = zip(*scenes, strict=True)
        target_batch = torch.from_numpy(np.stack(targets)).permute(0, 3, 1, 2)
        return prepare_detector_input(images), target_batch

    def add_hard_negatives(self, has_false_positive: list[bool]) -> None:
        """Oversample the new scenes of the last batch for which `has_false_positive` is true."""
        for scene in compress(self._new_scenes, has_false_positive):
            self._replay_buffers[len(scene.image)].extend([scene] * HARD_NEGATIVE_COPIES)


def compute_loss(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the loss, and the maximum background logit of each scene."""
    logits, coverage, weights = outputs[:, 0], targets[:, 0], 1 + targets[:, -1]
    mask_loss = functional.binary_cross_entropy_with_logits(logits, coverage, weights)
    kind_loss = -(targets[:, 1:-1] * outputs[:, 1:].log_softmax(1)).sum(1).mul(weights).mean()
    # An image's score is its maximum over cells, so the top false positive has its own loss term.
    is_near_overlay = functional.max_pool2d(coverage, 7, 1, 3) > 0
    max_background_logits = logits.masked_fill(is_near_overlay, -20).amax((1, 2))
    false_positive_loss = functional.softplus(max_background_logits).mean()
    return mask_loss + 0.5 * kind_loss + 0.025 * false_positive_loss, max_background_logits


def _flatten_kernel(kernel: torch.Tensor) -> torch.Tensor:
    """Return a 2D view of a channels-last convolution kernel. It shares the kernel's memory."""
    return kernel.permute(0, 2, 3, 1).flatten(1)


def train_detector(
    network: ArtifactNet, sampler: SceneSampler, step_count: int, learning_rate: float
) -> Iterator[float]:
    """Train a channels-last `network` in place, and yield the loss of each step.

    Muon optimizes the convolution kernels except the head's, and AdamW all other parameters.
    """
    kernels = [parameter for parameter in network.parameters() if parameter.ndim == 4][:-1]
    other_parameters = [
        parameter
        for parameter in network.parameters()
        if all(parameter is not kernel for kernel in kernels)
    ]
    matrices = [_flatten_kernel(kernel.detach()) for kernel in kernels]
    optimizers = [
        torch.optim.Muon(
            matrices, learning_rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(other_parameters, learning_rate, weight_decay=0, fused=True),
    ]
    for step in range(step_count):
        images, targets = sampler.sample_batch()
        with create_autocast(torch.device("cpu")):
            outputs = network(images)
        loss, max_background_logits = compute_loss(outputs.float(), targets)
        sampler.add_hard_negatives((max_background_logits > 0).tolist())
        network.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = _flatten_kernel(kernel.grad)
        schedule_factor = min(1, step / WARMUP_STEPS, 1.5 * (1 - step / step_count))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate * schedule_factor
            optimizer.step()
        yield loss.item()


def sample_font_paths(rng: DrawingRng, locations: list[Path]) -> list[str]:
    """Sample 12 fonts per file or directory, so that each font family has the same weight."""
    families = [sorted(location.rglob("*.[ot]tf")) or [location] for location in locations]
    font_paths = [str(path) for family in families for path in rng.choices(family, k=12)]
    return font_paths + [DEFAULT_FONT] * 8


def parse_arguments() -> argparse.Namespace:
    parser = create_parser(__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--fonts", type=Path, nargs="+", required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--start", dest="initial_weights", type=Path, help="weights to resume from")
    parser.add_argument("--steps", dest="step_count", type=int, default=20_000)
    parser.add_argument("--rate", dest="learning_rate", type=float, default=0.003)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    rng = DrawingRng(args.seed)
    font_paths = sample_font_paths(rng, args.fonts)
    torch.manual_seed(args.seed)
    network = ArtifactNet().to(memory_format=torch.channels_last)
    network.head.bias.data[0] = -3  # most cells are background
    if args.initial_weights:
        network.load_state_dict(load_file(args.initial_weights))

    sampler = SceneSampler(rng, load_backgrounds(args.data_directory), font_paths)
    recent_losses = deque(maxlen=CHECKPOINT_INTERVAL)
    losses = train_detector(network, sampler, args.step_count, args.learning_rate)
    for step, loss in enumerate(losses, 1):
        recent_losses.append(loss)
        if step % CHECKPOINT_INTERVAL == 0 or step == args.step_count:
            print(f"step {step}: loss {np.mean(recent_losses):.4f}", flush=True)
            state = network.state_dict()
            weights = {name: tensor.half().contiguous() for name, tensor in state.items()}
            write_atomically(args.output, save(weights))


if __name__ == "__main__":
    main()
