import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import cv2
import pytest
import torch
from PIL import Image
from threadpoolctl import threadpool_info, threadpool_limits

import shortcut
from shortcut.features import cache, decoding
from shortcut.utils.executors import start_worker_pool


@pytest.fixture
def decoded(monkeypatch):
    """The frame index of each image that is decoded."""
    indices, decode = [], decoding.decode_frame

    def record_and_decode(file, index, scales):
        indices.append(index)
        return decode(file, index, scales=scales)

    monkeypatch.setattr(decoding, "decode_frame", record_and_decode)
    return indices


def darken_by_cue(photo):
    photo.image = photo.image.point(lambda level: level - 30 * photo.has_cue)


def test_a_second_run_decodes_nothing_and_says_the_same(make_study, tmp_path, decoded):
    root = make_study(darken_by_cue, count=200)
    first = shortcut.audit(root, output=tmp_path / "out", quick=True)
    second = shortcut.audit(root, output=tmp_path / "out", quick=True)
    assert len(decoded) == 200
    assert first.findings == second.findings != ()


def test_a_file_changed_in_place_is_read_again(make_study, tmp_path):
    root = make_study(lambda photo: setattr(photo, "name", f"{photo.index}.bmp"), count=20)
    shortcut.audit(root, output=tmp_path / "out", quick=True)
    path = root / "test/healthy/0.bmp"
    before = path.stat()
    Image.new("RGB", (48, 48), "white").save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    images = shortcut.audit(root, output=tmp_path / "out", quick=True).images.set_index("path")
    assert images.loc["test/healthy/0.bmp", "brightness"] == 255


def test_results_of_another_version_are_dropped(make_study, tmp_path, decoded, monkeypatch):
    root = make_study(count=20)
    shortcut.audit(root, output=tmp_path / "out", quick=True)
    monkeypatch.setattr(cache, "get_code_version", lambda: "next")
    shortcut.audit(root, output=tmp_path / "out", quick=True)
    assert len(decoded) == 40
    assert len(list(tmp_path.glob("out/cache/*.sqlite"))) == 1


def test_an_interrupted_scan_resumes(make_study, tmp_path, decoded):
    def raise_interrupt(task, done, total):
        if done >= 64:
            raise KeyboardInterrupt

    root = make_study(count=200)
    with pytest.raises(KeyboardInterrupt):
        shortcut.audit(root, output=tmp_path / "out", quick=True, progress=raise_interrupt)
    decoded.clear()
    assert shortcut.audit(root, output=tmp_path / "out", quick=True).dataset.images == 200
    assert len(decoded) == 200 - 64


def test_unreadable_files_are_listed_and_the_run_goes_on(make_study):
    root = make_study(count=20)
    (root / "train/sick/empty.jpg").write_bytes(b"")
    whole = next((root / "train/healthy").iterdir()).read_bytes()
    (root / "train/sick/cut.jpg").write_bytes(whole[:-200])
    dataset = shortcut.audit(root, quick=True).dataset
    assert dataset.unreadable == ("train/sick/cut.jpg", "train/sick/empty.jpg")
    assert dataset.images == 20


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_is_one_clear_line(make_study, tmp_path):
    script = (
        "import resource, sys; from shortcut.cli.main import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)); sys.exit(main())"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "audit",
        make_study(),
        "-o",
        tmp_path / "out",
        "--quick",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert "Free some space" in line


def test_a_script_needs_no_main_guard_and_quick_needs_no_torch(make_study, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, sys, shortcut\n"
        "multiprocessing.set_start_method('spawn')\n"
        "lazy = {'torch', 'timm', 'sklearn', 'av', 'nibabel', 'tifffile', 'pydicom'}\n"
        "report = shortcut.audit(sys.argv[1], quick=True)\n"
        "print(report.dataset.images, lazy & set(sys.modules))\n"
    )
    output = subprocess.check_output([sys.executable, script, make_study(count=20)], text=True)
    assert output == "20 set()\n"


def test_a_cluster_gives_the_local_findings_though_a_worker_dies(make_study):
    distributed = pytest.importorskip("distributed")
    root = make_study(darken_by_cue, count=800)
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address=None
    ) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            remote = shortcut.audit(
                root,
                quick=True,
                cluster=cluster.scheduler_address,
                progress=lambda task, done, total: done >= 64 and workers[0].kill(),
            )
            assert workers[0].wait(timeout=10) != 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    local = shortcut.audit(root, quick=True)
    assert remote.findings == local.findings != ()
    assert remote.images.equals(local.images)


def test_thread_settings_are_as_they_were_after_an_audit(make_study):
    def get_thread_counts():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return {"cv2": cv2.getNumThreads(), "torch": torch.get_num_threads(), **pools}

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        before = get_thread_counts()
        shortcut.audit(make_study(count=40))
        assert get_thread_counts().items() >= before.items()
    finally:
        torch.set_num_threads(threads)


def test_a_crashed_detector_is_reported_and_the_other_checks_run(make_study, monkeypatch):
    monkeypatch.setattr("shortcut.artifacts.collection.run_detector", lambda images: 1 / 0)
    report = shortcut.audit(make_study(count=40))
    assert [check.name for check in report.checks if check.status == "error"] == ["artifact"]
    assert report.exit_code() == 3


def test_overlapping_pools_restore_the_thread_settings():
    previous = cv2.getNumThreads()
    cv2.setNumThreads(2)
    first, second = start_worker_pool(), start_worker_pool()
    try:
        with threadpool_limits(2, "blas"):
            first.__enter__()
            second.__enter__()
            first.__exit__(None, None, None)
            assert cv2.getNumThreads() == 1
            second.__exit__(None, None, None)
            assert cv2.getNumThreads() == 2
            assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {2}
    finally:
        cv2.setNumThreads(previous)


def test_crash_in_matching_keeps_the_other_findings(make_study, monkeypatch):
    root = make_study(darken_by_cue, count=200)
    expected = shortcut.audit(root, quick=True).findings
    monkeypatch.setattr("shortcut.pipeline.find_related_pairs", lambda *_: 1 / 0)
    report = shortcut.audit(root, quick=True)
    errors = [check.name for check in report.checks if check.status == "error"]
    assert errors == ["duplicates", "hidden_groups"]
    assert report.findings == expected != ()
    assert report.exit_code() == 3


@pytest.mark.parametrize("name", ["properties", "fingerprint", "digest", "the whole file"])
def test_damaged_cache_is_rebuilt(make_study, tmp_path, name):
    root, output = make_study(darken_by_cue, count=200), tmp_path / "out"
    expected = shortcut.audit(root, output=output, quick=True)
    (path,) = output.glob("cache/*.sqlite")
    if name == "the whole file":
        path.write_bytes(b"not a database" * 100)
    else:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("UPDATE results SET value = x'ff00' WHERE name = ?", [name])
    report = shortcut.audit(root, output=output, quick=True)
    assert (report.findings, report.checks) == (expected.findings, expected.checks)
