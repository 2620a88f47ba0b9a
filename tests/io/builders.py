"""Synthetic textures, and writers for each multi-frame format."""

from io import BytesIO

import av
import cv2
import nibabel
import numpy as np
import tifffile
from PIL import Image
from scipy.ndimage import zoom

from tests.data.replicas import make_dicom


def make_volume(seed, frame_count=12, shape=(48, 64)):
    """Return smooth uint8 frames that span 0 to 255. Different seeds are unrelated."""
    coarse = np.random.default_rng(seed).random((4, 8, 8))
    volume = zoom(coarse, np.divide((frame_count, *shape), coarse.shape), order=2)
    low, high = np.quantile(volume, [0.02, 0.98])
    return np.clip((volume - low) * 255 / (high - low), 0, 255).astype(np.uint8)


def encode_tiff(pixels, **options):
    buffer = BytesIO()
    tifffile.imwrite(buffer, pixels, **options)
    return buffer.getvalue()


def write_video(path, frames, codec="libx264", rate=25, **options):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options=options)
        stream.cctx.height, stream.cctx.width = frames.shape[1:3]
        stream.cctx.bit_rate = 2_000_000
        for frame in frames:
            image = av.VideoFrame.from_ndarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB), "rgb24")
            container.mux(stream.encode(image))
        container.mux(stream.encode())


def write_nifti(path, frames, spacing=(1, 1, 1)):
    voxels = np.rot90(np.moveaxis(frames, 0, 2), -1)
    nibabel.Nifti1Image(voxels, np.diag([*spacing, 1])).to_filename(path)


def write_frames(path, frames):
    """Write grayscale `frames` in the format of the suffix of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    match path.suffix:
        case ".nii" | ".gz":
            write_nifti(path, frames)
        case ".npy":
            np.save(path, frames)
        case ".npz":
            np.savez_compressed(path, spacing=np.ones(3), image=frames)
        case ".tif":
            path.write_bytes(encode_tiff(frames, photometric="minisblack", compression="zlib"))
        case ".dcm":
            path.write_bytes(make_dicom(frames))
        case ".gif":
            first, *others = map(Image.fromarray, frames)
            first.save(path, save_all=True, append_images=others)
        case suffix:
            codecs = {".avi": "mpeg4", ".mpg": "mpeg2video", ".webm": "libvpx"}
            write_video(path, frames, codecs.get(suffix, "libx264"), g="5", bf="2")
    return path


def compute_error(image, expected):
    """Return the mean absolute difference of an RGB image from an RGB or grayscale one."""
    assert image.dtype == np.uint8 and image.shape == (*expected.shape[:2], 3)
    return np.abs(image - np.atleast_3d(expected).astype(float)).mean()
