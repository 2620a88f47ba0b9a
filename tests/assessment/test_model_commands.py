import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import shortcut
from shortcut.cli.main import main
from shortcut.cues.user_boxes import read_boxes, scale_boxes
from shortcut.exceptions import InputError
from shortcut.models.backbone import Backbone
from tests.assessment.builders import create_model

TAG_REGION, EMPTY_REGION = (0, 0, 0.3, 0.3), (0.7, 0.7, 1, 1)


@pytest.fixture
def no_other_stage(monkeypatch):
    def fail_test(*_, **__):
        pytest.fail("ran a stage that the command does not need")

    monkeypatch.setattr(Backbone, "module", property(fail_test))
    for name in ("find_related_pairs", "collect_artifacts", "run_checks"):
        monkeypatch.setattr(f"shortcut.pipeline.{name}", fail_test)


@pytest.fixture
def model_factory(tmp_path):
    (tmp_path / "factory.py").write_text(
        "from tests.assessment.builders import create_model\n"
        "def build(): return create_model('red')"
    )
    return f"{tmp_path}/factory.py:build"


@pytest.mark.usefixtures("no_other_stage")
def test_ablate_separates_the_region_that_the_model_uses(tagged_directory):
    regions = [TAG_REGION, EMPTY_REGION]
    result = shortcut.ablate(tagged_directory, model=create_model("red"), region=regions)
    table = result.table.set_index("view")
    assert table["model_score"].to_dict() == pytest.approx(
        {
            "Whole image": 0.9,
            "Without region 1 (0,0,0.3,0.3)": 0.5,
            "Without random area 1": 0.9,
            "Only region 1 (0,0,0.3,0.3)": 0.9,
            "Only random area 1": 0.5,
            "Without region 2 (0.7,0.7,1,1)": 0.9,
            "Without random area 2": 0.9,
            "Only region 2 (0.7,0.7,1,1)": 0.5,
            "Only random area 2": 0.5,
        },
        abs=0.15,
    )
    assert table["probe_score"]["Only region 1 (0,0,0.3,0.3)"] == pytest.approx(0.9)
    assert [line.endswith("your model relies on it.") for line in result.lines[-2:]] == [
        True,
        False,
    ]


def test_the_ablate_command_writes_a_row_per_view_of_the_boxes(
    tagged_directory, model_factory, tmp_path, capsys
):
    arguments = ["--model", model_factory, "--boxes", f"{tmp_path}/boxes.csv"]
    assert main(["ablate", str(tagged_directory), "-o", f"{tmp_path}/out", *arguments]) == 0
    table = pd.read_csv(tmp_path / "out" / "ablations.csv", index_col="view")
    assert table.loc["Without the boxed region (tag)", "difference"] == pytest.approx(-0.4)
    assert "in the order a, b (assumed sorted; set --classes if not)" in capsys.readouterr().out


def test_ablate_hides_the_subject_in_the_given_masks(tagged_directory, tmp_path):
    mask = np.zeros((64, 64), np.uint8)
    mask[24:40, 24:40] = 255
    (tmp_path / "masks").mkdir()
    for path in tagged_directory.rglob("*.png"):
        Image.fromarray(mask).save(tmp_path / "masks" / path.name)
    for color, score in (("red", "0.90"), ("blue", "0.50")):
        result = shortcut.ablate(
            tagged_directory, model=create_model(color), masks=tmp_path / "masks"
        )
        assert result.lines[-1].startswith(f"Subject hidden: your model scores {score}")


def test_both_commands_default_to_the_baseline(tagged_directory, open_context):
    ablations = shortcut.ablate(tagged_directory, region="0.3,0.3,0.7,0.7")
    assert ablations.table["model_score"][0] > 0.9
    assert ablations.table[["model_score_low", "probe_score_high"]].notna().all(axis=None)
    maps = shortcut.saliency(tagged_directory)
    assert maps.model.startswith("a baseline")
    assert maps.table["path"].str.startswith("test/").sum() == len(maps.maps) == 40


@pytest.mark.usefixtures("no_other_stage")
@pytest.mark.parametrize("method", ["gradcam", "occlusion"])
def test_the_saliency_command_maps_the_chosen_images_and_class(
    method, tagged_directory, model_factory, tmp_path
):
    arguments = ["--model", model_factory, "--boxes", f"{tmp_path}/boxes.csv", "--method", method]
    arguments += ["--images", "train/b/*", "--target", "b", "-o", f"{tmp_path}/out"]
    assert main(["saliency", str(tagged_directory), *arguments]) == 0
    table = pd.read_csv(tmp_path / "out" / "saliency.csv")
    assert table["path"].str.startswith("train/b/").sum() == len(table) == 10
    assert set(table["target"]) == {"b"}
    assert table["attention_on_artifact"].mean() > 0.7 > 5 * table["area_on_artifact"].mean()
    assert (tmp_path / "out" / "gallery.html").is_file()


def test_saliency_needs_no_labels_with_a_model(tagged_directory):
    directory = tagged_directory / "train" / "b"
    result = shortcut.saliency(directory, model=create_model("blue"), classes=["dark", "blue"])
    assert set(result.table["prediction"]) == {"blue"}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"images": "*.tif"}, "matches no image"), ({"target": "c"}, "The classes are a, b")],
)
def test_an_invalid_selection_is_rejected(options, message, tagged_directory):
    with pytest.raises(InputError, match=message):
        shortcut.saliency(tagged_directory, **options)


def test_boxes_become_a_cue_of_the_audit(tagged_directory, tmp_path):
    path = tmp_path / "boxes.csv"
    boxes = pd.read_csv(path)
    pd.concat([boxes, boxes.assign(cue="hair").groupby(boxes["path"].str[-14]).head(3)]).to_csv(
        path
    )
    report = shortcut.audit(tagged_directory, quick=True, boxes=path, irrelevant="tag")
    findings = {finding.cue: finding for finding in report.findings if finding.kind == "boxes"}
    assert (findings["tag"].severity, findings["hair"].severity) == ("leak", "note")
    assert findings["tag"].boxes == dict.fromkeys(boxes["path"], ((4, 4, 16, 16),))


BOX_FILES = {
    "corners.csv": "filename,xmin,ymin,xmax,ymax\nx.png,20,10,60,50\ny.png,,,,",
    "extent.csv": "image,x,y,width,height\nx,20,10,40,40",
    "fractions.csv": "path,x1,y1,x2,y2\nx.png,0.1,0.1,0.3,0.5",
    "coco.json": json.dumps(
        {
            "images": [{"id": 7, "file_name": "x.png"}],
            "annotations": [{"image_id": 7, "category_id": 1, "bbox": [20, 10, 40, 40]}],
        }
    ),
}


@pytest.mark.parametrize("name", BOX_FILES)
def test_each_box_format_gives_the_same_pixels(name, tmp_path):
    (tmp_path / name).write_text(BOX_FILES[name])
    data = shortcut.load(pd.DataFrame({"path": ["y.png", "x.png"], "label": ["a", "b"]}))
    boxes, sizes = read_boxes(tmp_path / name, data), np.array([(200, 100)] * 2)
    assert scale_boxes(boxes, data.images["path"].to_numpy(), sizes) == {1: ((20, 10, 60, 50),)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,x,y\nx.png,1,2", "needs the columns"),
        ("path,x0,y0,x1,y1\nx.png,9,2,3,4", "empty box"),
    ],
)
def test_invalid_boxes_are_rejected(text, message, tmp_path):
    (tmp_path / "boxes.csv").write_text(text)
    data = shortcut.load(pd.DataFrame({"path": ["y.png", "x.png"], "label": ["a", "b"]}))
    with pytest.raises(InputError, match=message):
        read_boxes(tmp_path / "boxes.csv", data)
