import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import shortcut
from shortcut.assessment.prediction_files import read_predictions
from shortcut.assessment.user_model import prepare_model
from shortcut.config import Settings
from shortcut.exceptions import InputError
from tests.assessment.builders import create_model

PATHS = [f"scans/{name}.png" for name in "wxyz"]
LABELS = ["abnormal", "normal"] * 2


def load_table(**columns):
    return shortcut.load(pd.DataFrame({"path": PATHS, "label": LABELS} | columns))


def write_predictions(directory, **columns):
    pd.DataFrame({"path": PATHS} | columns).to_csv(directory / "scores.csv", index=False)
    return directory / "scores.csv"


ABNORMAL = np.array([0.9, 0.3, 0.4, 0.6])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"normal": 1 - ABNORMAL, "abnormal": ABNORMAL}, {}),
        ({"prob_abnormal": ABNORMAL, "Normal score": 1 - ABNORMAL}, {}),
        (
            {"logit_0": np.log(1 - ABNORMAL), "logit_1": np.log(ABNORMAL)},
            {"classes": "normal,abnormal"},
        ),
        ({"p_normal": 1 - ABNORMAL}, {}),
        ({"probability": ABNORMAL}, {}),
        ({"prediction": 1 - ABNORMAL}, {"positive": "normal"}),
        ({"score": [f"{value}".replace(".", ",") for value in ABNORMAL]}, {}),
    ],
)
def test_score_columns_are_matched_to_classes(columns, options, tmp_path):
    path = write_predictions(tmp_path, **columns)
    logits = read_predictions(path, load_table(), Settings(**options)).logits
    assert 1 / (1 + np.exp(logits[1] - logits[0])).to_numpy() == pytest.approx(ABNORMAL)


@pytest.mark.parametrize(
    "columns",
    [
        {"prediction": ["abnormal", "normal", "Normal ", "abnormal"]},
        {"y_pred": [0, 1, 1, 0]},
        {"pred": [0.0, 1.0, 1.0, 0.0], "score": [0.9, 0.7, 0.6, 0.6]},
        {"path": ["C:\\data\\scans\\w.png", "x.png", "y", "./scans/z.png"], "pred": [0, 1, 1, 0]},
    ],
)
def test_predicted_classes_are_read_as_names_or_indices(columns, tmp_path):
    predictions = read_predictions(write_predictions(tmp_path, **columns), load_table(), Settings())
    assert predictions.logits.idxmax(axis=1).to_dict() == dict(
        zip(PATHS, [0, 1, 1, 0], strict=True)
    )
    assert not predictions.has_scores


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"prediction": ["cat"] * 4}, "predicts 'cat'"),
        ({"label": LABELS}, "needs a `prediction` column"),
        ({"score": [0.1, None, 0.3, 0.4]}, "needs a number in score for scans/x.png"),
        ({"path": ["q.png"] * 4, "prediction": LABELS}, "No column .* names the images"),
        ({"path": PATHS[:1] * 4, "prediction": LABELS}, "several rows for scans/w.png"),
    ],
)
def test_invalid_predictions_are_rejected(columns, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_predictions(write_predictions(tmp_path, **columns), load_table(), Settings())


@pytest.mark.parametrize(
    ("data_columns", "file_columns", "options", "expected"),
    [
        ({"split": ["train", "val", "test", "test"]}, {}, {}, PATHS[2:]),
        ({"split": ["train", "train", "val", "val"]}, {}, {}, PATHS[2:]),
        ({"fold": [0, 0, 1, 1]}, {}, {}, PATHS),
        ({}, {"split": ["test", "test", "train", "train"]}, {}, PATHS[:2]),
        ({}, {"path": PATHS[:2], "prediction": LABELS[:2]}, {}, PATHS[:2]),
        ({}, {}, {"held_out": "all"}, PATHS),
        ({}, {}, {"held_out": ["w.png", "scans/z*"]}, PATHS[::3]),
    ],
)
def test_the_held_out_images_are_resolved(data_columns, file_columns, options, expected, tmp_path):
    path = write_predictions(tmp_path, **{"prediction": LABELS} | file_columns)
    model = prepare_model(None, load_table(**data_columns), Settings(predictions=path, **options))
    assert sorted(model.test_paths) == expected


@pytest.mark.parametrize("columns", [{}, {"fold": [0, 0, 1, 1]}, {"split": ["train"] * 4}])
def test_a_model_is_never_scored_on_a_new_split(columns):
    with pytest.raises(InputError, match=r"Which images were held out.*`held_out='all'`"):
        prepare_model(create_model("red"), load_table(**columns), Settings())


def test_predictions_give_reliance_and_the_score_on_unseen_patients(make_study, tmp_path):
    records = []

    def add_site_and_patient(photo):
        is_shared = photo.split == "test" and photo.index < 100
        site = "north" if photo.has_cue else "south"
        photo.row = {"site": site, "patient_id": f"p{photo.index + 2 * is_shared}"}
        if photo.split == "test":  # The model has memorized the shared patients.
            is_sick = photo.is_sick if is_shared else photo.has_cue
            records.append((photo.name, "sick" if is_sick else "healthy", photo.label, is_shared))

    root = make_study(add_site_and_patient)
    table = pd.DataFrame(records, columns=["file", "prediction", "truth", "is_shared"])
    table.to_csv(tmp_path / "scores.csv", index=False)
    report = shortcut.audit(root, quick=True, predictions=tmp_path / "scores.csv")

    is_correct = table["prediction"] == table["truth"]
    assessment, findings = report.assessment, {f.cue: f for f in report.findings}
    assert assessment.reported.value == pytest.approx(is_correct.mean())
    assert assessment.unseen.value == pytest.approx(is_correct[~table["is_shared"]].mean())
    assert (assessment.is_baseline, assessment.group_noun) == (False, "patient")
    assert findings["site"].model_uses is True
    assert findings["patient"].cost.value == pytest.approx(
        assessment.reported.value - assessment.unseen.value
    )


def test_overlap_is_found_between_the_held_out_images_and_the_rest(make_study, tmp_path):
    def remove_split(photo):
        photo.split, photo.row = "all", {"patient_id": f"p{photo.patient}"}

    root = make_study(remove_split, count=60, per_patient=2)
    table = pd.read_csv(root / "table.csv")[::2].assign(prediction="sick")
    table.to_csv(tmp_path / "scores.csv", index=False)
    code = (
        "import sys, shortcut\n"
        "report = shortcut.audit(sys.argv[1], quick=True, predictions=sys.argv[2])\n"
        "print(report.verdict, report.assessment.expected, 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", code, root, tmp_path / "scores.csv"]
    assert subprocess.check_output(command, text=True).split() == ["leak", "None", "False"]
