import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.assessment.builders import create_finding, create_image


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    for name in (
        "ablation.probes.SAMPLE_SIZE",
        "ablation.probes.THOROUGH_SAMPLE_SIZE",
        "assessment.ablations.SAMPLE_SIZE",
        "assessment.attention.MAP_COUNT",
        "assessment.attention.OCCLUSION_MAP_COUNT",
        "assessment.attention.THOROUGH_MAP_COUNT",
    ):
        monkeypatch.setattr(f"shortcut.{name}", 16)
    monkeypatch.setattr("shortcut.ablation.probes.IMAGES_PER_CLASS", 1)


@pytest.fixture
def plant_cues(make_context):
    """Returns a context of 80 test and 40 training images, and a finding for each cue.

    The first cue disagrees with the class in `conflicts` of 10 images, and the second of 7.
    """

    def create_context(conflicts=1, cues=("tag",), settings=None, **columns):
        rows, rng = np.arange(120), np.random.default_rng(0)
        is_b = rows % 2 == 1
        masks = {
            cue: is_b != (rows // 2 % period < conflicts)
            for cue, period in zip(cues, (10, 7), strict=False)
        }
        images = [create_image(rng, is_b[row], **{c: masks[c][row] for c in cues}) for row in rows]
        defaults = {
            "label": np.where(is_b, "b", "a"),
            "split": np.where(rows < 80, "test", "train"),
        }
        context = make_context(images, settings, **defaults | columns)
        return context, [create_finding(masks[cue], cue) for cue in cues]

    return create_context


@pytest.fixture
def tagged_directory(tmp_path):
    """40 test and 20 training images in class directories, with a tag on 90% of b and 10% of a."""
    root, rng, records = tmp_path / "data", np.random.default_rng(0), []
    for index in range(60):
        is_b = index % 2 == 1
        has_tag = is_b != (index // 2 % 10 == 0)
        path = f"{'test' if index < 40 else 'train'}/{'ab'[is_b]}/{rng.bytes(4).hex()}.png"
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(create_image(rng, is_b, has_tag)).save(root / path)
        records += [(path, "tag", 4, 4, 16, 16)] * has_tag
    boxes = pd.DataFrame(records, columns=["path", "cue", "x0", "y0", "x1", "y1"])
    boxes.to_csv(tmp_path / "boxes.csv", index=False)
    return root
