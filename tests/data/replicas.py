"""Helpers that write replicas of dataset layouts, with synthetic images and values."""

import gzip
from io import BytesIO

import numpy as np
from PIL import Image
from pydicom import Dataset, encaps, uid


def encode_image(image, kind="PNG", **options):
    buffer = BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        buffer, kind, **options
    )
    return buffer.getvalue()


IMAGE = encode_image(np.random.default_rng(0).integers(30, 220, (8, 8, 3), dtype=np.uint8))
MASK = encode_image(np.tri(8, dtype=np.uint8) * 255)


def write_files(root, *paths, content=IMAGE):
    """Write `content`, by default a small image, to each path under `root`."""
    content = content.encode() if isinstance(content, str) else content
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)
    return root


def write_csv(root, path, *lines):
    return write_files(root, path, content="\n".join(lines) + "\n") / path


def get_column(data, name):
    """Return the column `name` of `data.images`, keyed by path."""
    return dict(zip(data.images["path"], data.images[name], strict=True))


def get_load_messages(data):
    return "\n".join(data.inferred)


def make_dicom(pixels=None, photometric="MONOCHROME2", syntax=None, stream=None, **fields):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if pixels is not None:
        dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = encaps.encapsulate([stream])
    dataset.update(fields)
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
