import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid

import shortcut
from shortcut.comparison.finding_changes import compare_findings
from shortcut.data.annotations.geometry import Crop
from shortcut.io.images import (
    UnreadableImageError,
    count_frames,
    read_header,
    read_image,
    read_stored_pixels,
)
from shortcut.repair.image_files import (
    encode_dicom,
    encode_image,
    read_editable_image,
    select_suffix,
)

TAG_BOX = (8, 8, 28, 20)


def save_ct_slice(path, pixels, patient_id="1"):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset.SOPClassUID, dataset.PatientID = uid.CTImageStorage, patient_id
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.RescaleIntercept, dataset.RescaleSlope = -100, 1
    dataset.WindowCenter, dataset.WindowWidth, dataset.PixelSpacing = 400, 3000, [0.5, 2]
    dataset.ImagePositionPatient, dataset.ImageOrientationPatient = [0, 0, 0], [1, 0, 0, 0, 1, 0]
    dataset.save_as(path, enforce_file_format=True)


def add_deep_images(workspace, suffix, dtype, offset, tag_box=TAG_BOX):
    """Write tagged images of class a and untagged ones of class b, and audit them."""
    paths = workspace.list_paths(suffix=suffix)
    x0, y0, x1, y1 = tag_box
    for row, path in enumerate(paths):
        levels = workspace.create_image(128, 96)[..., 0].astype(float)
        if row < 10:
            levels[y0:y1, x0:x1] = 255
        pixels = (levels * 10.3 + offset).astype(dtype)
        (workspace.root / path).parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".dcm":
            save_ct_slice(workspace.root / path, pixels, f"MRN{row}")
        else:
            Image.fromarray(pixels).save(workspace.root / path)
    boxes = dict.fromkeys(paths[:10], (tag_box,))
    workspace.run_audit(workspace.create_finding("artifact", "marker", paths[:10], boxes=boxes))
    return paths


@pytest.mark.parametrize(
    ("suffix", "dtype", "offset"),
    [(".png", np.uint16, 0), (".tif", np.float32, -800.25), (".dcm", np.int16, -900)],
)
def test_inpainting_preserves_the_stored_values_outside_the_mask(workspace, suffix, dtype, offset):
    paths = add_deep_images(workspace, suffix, dtype, offset)
    workspace.run_repair()
    for path in paths:
        old, new = (
            read_stored_pixels(d / path) for d in (workspace.root, workspace.output_directory)
        )
        assert new.dtype == dtype and np.array_equal(old[32:], new[32:])
        assert new.max() < 220 * 10.3 + offset
    shortcut.verify(shortcut.load(workspace.output_directory))
    groups = workspace.read_table()["group"]
    assert not groups.str.contains("MRN").any()
    assert groups.str.startswith("inferred").all() == (suffix != ".dcm")


def test_cropped_dicom_keeps_its_rescale_and_patient_coordinates(workspace):
    paths = add_deep_images(workspace, ".dcm", np.int16, -900, tag_box=(0, 0, 128, 12))
    workspace.run_repair(artifacts="crop")
    dataset = pydicom.dcmread(workspace.output_directory / paths[0])
    assert dataset.Rows < 85 and dataset.RescaleIntercept == -100
    assert dataset.ImagePositionPatient == [0, 0.5 * (96 - dataset.Rows), 0]


def test_edited_jpeg_dataset_has_one_format_and_no_metadata(workspace):
    finding = workspace.add_marked_images(
        lambda i: (30, 20, 100, 70) if i == 0 else TAG_BOX, suffix=".jpg"
    )
    exif = Image.Exif()
    exif[315] = "Ada Artist"
    with Image.open(workspace.root / finding.images[0]) as image:
        image.copy().save(workspace.root / finding.images[0], exif=exif)
    workspace.run_audit(finding)
    workspace.run_repair()
    paths = workspace.read_table()["path"]
    assert paths.str.endswith(".png").all()
    assert b"Ada" not in (workspace.output_directory / paths[0]).read_bytes()


def test_size_is_equalized_when_a_camera_finding_stands_for_it(workspace):
    sizes = {"a": (120, 90), "b": (64, 48)}
    paths = workspace.add_images(lambda label, index: workspace.create_image(*sizes[label]), 30)
    workspace.run_audit(workspace.create_finding("acquisition", "camera", paths[:30]))
    workspace.run_repair()
    assert {pixels.shape for pixels in workspace.read_outputs().values()} == {(48, 64, 3)}


def test_bit_depth_leak_is_removed_and_the_loss_is_stated(workspace):
    def draw_image(label, index):
        gray = workspace.create_image()[..., 0]
        return gray.astype(np.uint16) * 257 if label == "a" else gray

    workspace.add_images(draw_image, 30)
    workspace.run_audit()
    plan = workspace.run_repair()
    assert {(p.dtype.name, p.ndim) for p in workspace.read_outputs().values()} == {("uint8", 2)}
    assert any("stored values of 30 images" in line for line in plan.lines)


@pytest.mark.parametrize("width", [64, 128])
def test_jpeg_quality_leak_is_still_reported_after_the_repair(workspace, width):
    for row, path in enumerate(workspace.list_paths(40, ".jpg")):
        size, quality = ((width, 48), 95) if row < 40 else ((64, 48), 40)
        flags = [cv2.IMWRITE_JPEG_QUALITY, quality]
        workspace.add_image(path, workspace.create_image(*size), flags)
    before = shortcut.Report.open(workspace.run_audit())
    shortcut.fix(workspace.audit_directory, workspace.output_directory)
    after = shortcut.Report.open(workspace.output_directory / ".audit")
    changes = [change for change in compare_findings(before, after) if change.before == "leak"]
    assert changes and all(change.after == "leak" for change in changes)
    assert after.verdict == "leak"


def test_multi_frame_files_are_copied_whole(workspace):
    paths = workspace.list_paths(6, ".tif")
    for path in paths:
        frames = [workspace.create_image()[..., 0] for _ in range(10)]
        (workspace.root / path).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            workspace.root / path, np.array([frames[0]] * 5 + frames), photometric="minisblack"
        )
    workspace.run_audit()
    report = shortcut.fix(workspace.audit_directory, workspace.output_directory, resplit=True)
    table = workspace.read_table()
    assert len(table) == table["group"].nunique() == 12 and report.dataset.images == 12 * 8
    contents = {(workspace.output_directory / path).read_bytes() for path in table["path"]}
    assert contents == {(workspace.root / path).read_bytes() for path in paths}


def test_rewritten_real_files_keep_their_displayed_pixels(real_data, tmp_path):
    compared_count = 0
    for path in sorted((real_data / "formats").glob("*/*.*")):
        try:
            header, original = read_header(path), read_image(path, None)
        except UnreadableImageError:
            continue
        if count_frames(path) > 1:
            continue
        image = read_editable_image(path, None, {})
        target = tmp_path / f"image{select_suffix(header['format'], header['mode'], None)}"
        size = original.shape[1::-1]
        if target.suffix == ".dcm":
            target.write_bytes(encode_dicom(image.pixels, path, Crop((0, 0, *size), size, size)))
        else:
            target.write_bytes(encode_image(image, target.suffix))
        assert np.abs(read_image(target, None).astype(int) - original).max() <= 1, path.name
        compared_count += 1
    assert compared_count > 20
