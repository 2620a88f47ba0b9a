import subprocess
import sys

from PIL import Image

from shortcut.demo.skin import generate_dataset

SCRIPT_WITHOUT_GUARD = """
import os, sys, shortcut
from shortcut.utils import executors

print("started")
with executors.start_worker_pool(workers=2) as pool:
    assert pool.select_processes(10) is pool
    assert pool.select_processes(10**6).submit(os.getpid).result() != os.getpid()
threaded = shortcut.audit(sys.argv[1], quick=True, workers=2)
executors.MIN_PROCESS_WORKLOAD = 1
in_processes = shortcut.audit(sys.argv[1], quick=True, workers=2)
assert len(threaded.pairs) and in_processes.pairs.equals(threaded.pairs)
assert in_processes.images.equals(threaded.images)
"""


def test_processes_need_no_main_guard_and_give_the_same_results(tmp_path):
    generate_dataset(tmp_path / "images", patients=24, side=96)
    original = min((tmp_path / "images").rglob("*.jpg"))
    Image.open(original).save(original.with_name("copy.png"))
    script = tmp_path / "script.py"
    script.write_text(SCRIPT_WITHOUT_GUARD)
    command = [sys.executable, script, tmp_path / "images"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (result.stdout, result.stderr, result.returncode) == ("started\n", "", 0)
