"""Select the device, precision and thread count for running a network."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from shortcut.exceptions import InputError

logger = logging.getLogger("shortcut")
_accelerator_lock = threading.Lock()


@cache
def select_device(name: str | None = None) -> torch.device:
    """Return the device called `name`. By default, CUDA or MPS if it works, or else the CPU.

    PyTorch reports a GPU as available even if it has no kernels for it, so a trial kernel is run.
    """
    if name is None and (torch.cuda.is_available() or torch.backends.mps.is_available()):
        try:
            return select_device("cuda" if torch.cuda.is_available() else "mps")
        except InputError as error:
            logger.warning("%s Using the CPU.", error)
    try:
        device = torch.device(name or "cpu")
        ones = torch.ones(1, 1, 3, 3, device=device)
        torch.nn.functional.conv2d(ones, ones).cpu()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the second
        reason = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(f"The device {name!r} cannot be used: {reason}.") from error
    return device


def create_autocast(device: torch.device) -> torch.autocast:
    """Enable half precision only where it is native; emulation is slower than float32."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16 if has_bfloat16 else torch.float16)
    has_bfloat16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16)


@contextmanager
def enter_inference_mode(device: torch.device) -> Iterator[None]:
    """Configure one worker's forward pass through a small network.

    On a CPU each worker is limited to one thread, which is twice as fast as intra-op parallelism.
    On an accelerator the passes are serialized, while the other workers preprocess their batches.
    """
    torch.get_num_threads()  # torch's first call in a thread would reset the limit.
    on_cpu = device.type == "cpu"
    concurrency_limit = _get_openmp_controller().limit(limits=1) if on_cpu else _accelerator_lock
    with concurrency_limit, torch.inference_mode(), create_autocast(device):
        yield


@cache
def _get_openmp_controller() -> ThreadpoolController:
    """Unlike `torch.set_num_threads`, its limits apply to the calling thread only."""
    return ThreadpoolController().select(user_api="openmp")
