import huggingface_hub
import pytest

import shortcut
from shortcut.models.weights import CONNECT_TIMEOUT, resolve_weights


@pytest.fixture
def hub_requests(monkeypatch):
    """Makes the hub unreachable, and records the timeout of each request."""
    timeouts = []

    def fail_request(*_, timeout=None, **__):
        timeouts.append(timeout)
        raise TimeoutError

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", fail_request)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_request)
    return timeouts


def test_cached_weights_need_no_request(hub_requests, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: "cached.safetensors")
    assert resolve_weights("resnet18").name == "cached.safetensors"
    assert hub_requests == []


def test_offline_audit_fails_before_decoding(hub_requests, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    for label in "ab":
        (tmp_path / label).mkdir()
        (tmp_path / label / "undecodable.png").write_bytes(b"text")
    with pytest.raises(shortcut.InputError, match=r"Cannot download.*weights="):
        shortcut.audit(tmp_path)
    assert hub_requests == [CONNECT_TIMEOUT]
