import pytest

from shortcut.exceptions import InputError
from shortcut.utils.executors import start_worker_pool

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(monkeypatch):
    for name, seconds in {
        "NO_WORKER_TIMEOUT": 0.3,
        "POLL_INTERVAL": 0.1,
        "CONNECT_TIMEOUT": 3,
    }.items():
        monkeypatch.setattr(f"shortcut.utils.cluster.{name}", seconds)
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **options) as local:
        yield local


def test_cluster_without_workers_is_an_error(cluster):
    with (
        start_worker_pool(cluster.scheduler_address) as pool,
        pytest.raises(InputError, match="no worker"),
    ):
        list(pool.map(abs, [1, 2]))


def test_lost_scheduler_is_an_error(cluster):
    with start_worker_pool(cluster.scheduler_address) as pool:
        cluster.close()
        with pytest.raises(InputError, match="was lost"):
            list(pool.map(abs, [1, 2]))


def test_worker_of_another_version_is_an_error(cluster, monkeypatch):
    cluster.scale(1)
    cluster.wait_for_workers(1)
    with start_worker_pool(cluster.scheduler_address) as pool:
        assert list(pool.map(abs, [-1, -2])) == [1, 2]
        versions = iter(["client", "worker"])
        monkeypatch.setattr("shortcut.utils.cluster.get_code_version", lambda: next(versions))
        with pytest.raises(InputError, match="another version"):
            list(pool.map(abs, [1, 2]))
