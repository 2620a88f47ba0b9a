import pytest
import torch

from shortcut.exceptions import InputError
from shortcut.models.device import select_device


@pytest.fixture
def broken_gpu(monkeypatch):
    """A GPU that is reported as available, and for which PyTorch has no kernels."""
    create_ones = torch.ones

    def fail_on_cuda(*size, device):
        if device.type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")
        return create_ones(*size, device=device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_on_cuda)
    select_device.cache_clear()
    yield
    select_device.cache_clear()


def test_broken_gpu_falls_back_to_the_cpu_with_a_message(broken_gpu, caplog):
    assert select_device().type == "cpu"
    assert "no kernel image is available. Using the CPU." in caplog.text


def test_requested_device_must_work(broken_gpu):
    with pytest.raises(InputError, match="'cuda' cannot be used"):
        select_device("cuda")
