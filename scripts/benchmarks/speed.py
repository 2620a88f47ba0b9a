"""Time whole processes with a cold cache, and compare them with other tools.

    python -m scripts.benchmarks.speed IMAGES [IMAGES ...] --trials startup small large dicom scale

The datasets are generated from the .jpg files in IMAGES, whose parent directories are their
classes. CleanVision comes with the `bench` extra.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pydicom
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

from scripts.command_line import create_parser

BY_HAND_SCRIPT = Path(__file__).parents[1] / "by_hand.py"
CLEANVISION_CODE = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1]).find_issues()"
MIN_SOURCE_COUNT = 1010
THUMBNAIL_SIZE, TILE_SIZE, TILES_PER_ROW = 96, 16, 6


def time_python(name: str, *arguments: str | Path) -> float:
    """Run Python with `arguments`. Print its wall time and peak memory, and return the seconds."""
    command = [sys.executable, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if status:
        sys.exit(f"{name} failed: {' '.join(command)}")
    print(f"  {name:<34}{seconds:8.2f} s {usage.ru_maxrss / 1024:7.0f} MB", flush=True)
    return seconds


def time_audit_command(name: str, data_directory: Path, output: Path, quick: bool = False) -> float:
    options = ["-o", output, "--fail-on", "never", *(["--quick"] if quick else [])]
    return time_python(name, "-m", "shortcut", "audit", data_directory, *options)


def time_audit_function(data_directory: Path, quick: bool = False) -> float:
    code = f"import sys, shortcut; shortcut.audit(sys.argv[1], quick={quick})"
    return time_python(f"audit(quick={quick})", "-c", code, data_directory)


def print_ratio(name: str, ratio: float) -> None:
    print(f"  -> {name}: {ratio:.1f}x", flush=True)


def save_dicom(path: Path, pixels: np.ndarray) -> None:
    """Write the green channel of `pixels` as an uncompressed 12-bit DICOM file."""
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    dataset.set_pixel_data(pixels[..., 1].astype(np.uint16) * 16, "MONOCHROME2", 12)
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)


def create_mosaic(thumbnails: list[np.ndarray], seed: int) -> np.ndarray:
    rng, tile_count = np.random.default_rng(seed), TILES_PER_ROW**2
    indices = rng.integers(len(thumbnails), size=tile_count)
    offsets = rng.integers(THUMBNAIL_SIZE - TILE_SIZE, size=(tile_count, 2))
    tiles = [
        thumbnails[index][y : y + TILE_SIZE, x : x + TILE_SIZE]
        for index, (y, x) in zip(indices, offsets, strict=True)
    ]
    return np.vstack([np.hstack(tiles[row::TILES_PER_ROW]) for row in range(TILES_PER_ROW)])


def write_dataset(
    sources: list[Path],
    directory: Path,
    indices: range,
    size: tuple[int, int],
    suffix: str = ".jpg",
) -> Path:
    """Write one image of `size` per index, and return `directory`.

    If there are more indices than sources, all images are mosaics, so that none is a duplicate.
    """
    noise = np.random.default_rng(0).integers(0, 7, (*size[::-1], 3), dtype=np.uint8)
    thumbnails = []
    if max(indices) >= len(sources):
        thumbnails = [cv2.resize(cv2.imread(str(path)), (THUMBNAIL_SIZE,) * 2) for path in sources]

    def write_image(index: int) -> None:
        source = sources[index % len(sources)]
        pixels = create_mosaic(thumbnails, index) if thumbnails else cv2.imread(str(source))
        # Identical noise in every image would be detected as a static overlay.
        shifted_noise = np.roll(noise, 3 * 7919 * index)
        pixels = cv2.add(cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC), shifted_noise)
        split = "train" if index % 5 else "test"
        path = directory / split / source.parent.name / f"{index}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".dcm":
            save_dicom(path, pixels)
        else:
            cv2.imwrite(str(path), pixels)

    with ThreadPoolExecutor() as executor:
        list(executor.map(write_image, indices))
    return directory


def time_quick_audits(data_directory: Path, work_directory: Path) -> float:
    """Time the command and the function, and return the command's seconds."""
    output = work_directory / "quick"
    seconds = time_audit_command("audit --quick", data_directory, output, quick=True)
    time_audit_function(data_directory, quick=True)
    return seconds


def compare_with_cleanvision(data_directory: Path, work_directory: Path) -> None:
    cleanvision_seconds = time_python("CleanVision", "-c", CLEANVISION_CODE, data_directory)
    quick_seconds = time_quick_audits(data_directory, work_directory)
    print_ratio("CleanVision / audit --quick", cleanvision_seconds / quick_seconds)


def benchmark_startup(sources: list[Path], work_directory: Path, args: argparse.Namespace) -> None:
    numpy_seconds = min(time_python("import numpy", "-c", "import numpy") for _ in range(3))
    help_seconds = min(time_python("--help", "-m", "shortcut", "--help") for _ in range(3))
    print_ratio("--help / import numpy", help_seconds / numpy_seconds)


def benchmark_small(sources: list[Path], work_directory: Path, args: argparse.Namespace) -> None:
    """Time 500 x 500 images: a cold audit, a repeated one, and one after adding 1% more images."""
    image_count, size = min(1295, len(sources) * 100 // 101), (500, 500)
    data_directory = write_dataset(sources, work_directory / "data", range(image_count), size)
    output = work_directory / "full"
    compare_with_cleanvision(data_directory, work_directory)
    cold_seconds = time_audit_command("audit", data_directory, output)
    time_audit_function(data_directory)
    repeat_seconds = time_audit_command("audit, repeated", data_directory, output)
    print_ratio("cold / repeated", cold_seconds / repeat_seconds)
    if args.by_hand:
        gallery = work_directory / "gallery.jpg"
        by_hand_seconds = time_python("by_hand.py", BY_HAND_SCRIPT, data_directory, "-o", gallery)
        print_ratio("by_hand.py / audit", by_hand_seconds / cold_seconds)
    write_dataset(sources, data_directory, range(image_count, image_count * 101 // 100), size)
    incremental_seconds = time_audit_command("audit with 1% more images", data_directory, output)
    print_ratio("cold / 1% more images", cold_seconds / incremental_seconds)


def benchmark_large(sources: list[Path], work_directory: Path, args: argparse.Namespace) -> None:
    data_directory = write_dataset(sources, work_directory / "data", range(1000), (2304, 1728))
    compare_with_cleanvision(data_directory, work_directory)
    time_audit_command("audit", data_directory, work_directory / "full")


def benchmark_dicom(sources: list[Path], work_directory: Path, args: argparse.Namespace) -> None:
    data_directory = work_directory / "data"
    write_dataset(sources, data_directory, range(1000), (1024, 1024), ".dcm")
    time_quick_audits(data_directory, work_directory)
    time_audit_command("audit", data_directory, work_directory / "full")


def benchmark_scale(sources: list[Path], work_directory: Path, args: argparse.Namespace) -> None:
    durations, output = [], work_directory / "audit"
    for image_count in (args.max_images // 10, args.max_images):
        data_directory = work_directory / "data"
        write_dataset(sources, data_directory, range(image_count), (96, 96))
        name = f"{'audit' if args.full else 'audit --quick'}, {image_count:,} images"
        durations.append(time_audit_command(name, data_directory, output, quick=not args.full))
        shutil.rmtree(output)
    print_ratio("time for 10 times the images", durations[1] / durations[0])


TRIALS = {
    "startup": benchmark_startup,
    "small": benchmark_small,
    "large": benchmark_large,
    "dicom": benchmark_dicom,
    "scale": benchmark_scale,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("image_directories", nargs="+", type=Path)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--by-hand", action="store_true", help="small: also time by_hand.py")
    parser.add_argument("--max-images", type=int, default=100_000, help="scale: the larger size")
    parser.add_argument("--full", action="store_true", help="scale: audit without --quick")
    args = parser.parse_args()

    sources = [
        path for directory in args.image_directories for path in sorted(directory.rglob("*.jpg"))
    ]
    if len(sources) < MIN_SOURCE_COUNT:
        parser.error(f"expected at least {MIN_SOURCE_COUNT:,} .jpg files, found {len(sources):,}")
    sources = list(np.random.default_rng(0).permutation(sources))
    for name in args.trials:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as work_directory:
            TRIALS[name](sources, Path(work_directory), args)


if __name__ == "__main__":
    main()
