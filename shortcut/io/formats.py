"""The supported file suffixes, and the names and digests of frames."""

import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO

from shortcut.utils.hashing import hash_values

JPEG_SUFFIXES = frozenset({"jpg", "jpeg", "jpe", "jfif", "mpo"})
SINGLE_FRAME_SUFFIXES = JPEG_SUFFIXES | frozenset(
    {"png", "bmp", "webp", "avif", "heic", "heif", "jp2", "j2k", "j2c", "jpx", "jpf"}
    | {"ppm", "pgm", "pbm", "pnm"}
)
NIFTI_SUFFIXES = frozenset({"nii", "nii.gz"})
ARRAY_SUFFIXES = frozenset({"npy", "npz"})
VIDEO_SUFFIXES = frozenset(
    {"mp4", "m4v", "mov", "avi", "mkv", "webm", "mpeg", "mpg", "wmv", "flv", "ogv", "3gp", "mts"}
)
IMAGE_SUFFIXES = (
    SINGLE_FRAME_SUFFIXES
    | {"gif", "tif", "tiff", "dcm", "dicom", "ima"}
    | NIFTI_SUFFIXES
    | ARRAY_SUFFIXES
    | VIDEO_SUFFIXES
)
"""Every suffix that is read as one or more images, in lowercase and without the leading dot."""

DICOM_PREFIX_BYTES = 132  # a 128-byte preamble, then `DICM`

_FRAME_NAME = re.compile(r"(.+)#([0-9]+)")


def split_frame_name(name: str) -> tuple[str, int | None]:
    """Return the file and frame index of a sample. The index is None if `name` is a whole file.

    >>> split_frame_name("clips/a.mp4#17"), split_frame_name("a#1.png")
    (('clips/a.mp4', 17), ('a#1.png', None))
    """
    match = _FRAME_NAME.fullmatch(name) if "#" in name else None
    return (match[1], int(match[2])) if match else (name, None)


def format_frame_name(file: str, index: int | None) -> str:
    """Return the name that `split_frame_name` parses into `file` and `index`."""
    return file if index is None else f"{file}#{index}"


def get_image_suffix(file: str) -> str:
    """Return the member of `IMAGE_SUFFIXES` that `file` ends with, or ""."""
    name = file.lower()
    _, dot, suffix = name.rpartition(".")
    if name.endswith(".nii.gz"):
        return "nii.gz"
    return suffix if dot and suffix in IMAGE_SUFFIXES else ""


def remove_image_suffix(path: str) -> str:
    """Return `path` without its image suffix and frame index. Other suffixes are kept.

    >>> [remove_image_suffix(path) for path in ("a.JPG", "b.nii.gz#3", "1.2.840")]
    ['a', 'b', '1.2.840']
    """
    file, _ = split_frame_name(path)
    suffix = get_image_suffix(file)
    return file[: -len(suffix) - 1] if suffix else path


def is_dicom(prefix: bytes) -> bool:
    """Return whether a file's first `DICOM_PREFIX_BYTES` are DICOM, with or without a preamble."""
    starts_with_tag = prefix[:2] in (b"\x02\x00", b"\x08\x00") and prefix[3:4] == b"\x00"
    return starts_with_tag or prefix[128:132] == b"DICM"


def hash_stream(stream: BinaryIO) -> str:
    """Return `hash_content` of the rest of `stream`, in constant memory."""
    return hashlib.file_digest(stream, "sha256").hexdigest()[:32]  # type: ignore[call-overload]


def hash_file(path: str | Path) -> str:
    """Return `hash_content` of the file at `path`, in constant memory."""
    with Path(path).open("rb") as stream:
        return hash_stream(stream)


def get_frame_digest(file_digest: str, index: int | None) -> str:
    """Return the digest of a sample, which is that of its file if `index` is None."""
    return file_digest if index is None else hash_values(file_digest, int(index))


def hash_sample(path: str | Path) -> str:
    """Return the digest of a file or of `file#index`, as in the `digest` column of images.csv."""
    file, index = split_frame_name(os.fspath(path))
    return get_frame_digest(hash_file(file), index)
