import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import shortcut
from shortcut.cli.main import main
from shortcut.comparison.models import compare_models

LABELS = np.array(["a", "b"] * 100)
ROWS = np.arange(200)


def create_report(predictions, labels=LABELS, task="classification", root="", scores=(), **images):
    images = {"path": [f"{row}.png" for row in ROWS], "digest": ROWS, "unit": ROWS} | images
    table = pd.DataFrame({"path": images["path"], "label": labels, "prediction": predictions})
    return SimpleNamespace(
        dataset=SimpleNamespace(task=task, root=root, classes={"a": 100, "b": 100}),
        assessment=SimpleNamespace(model="a model"),
        findings=(),
        images=pd.DataFrame(images),
        outputs=SimpleNamespace(predictions=table.assign(**dict(scores))),
    )


def predict_with_errors(error_count):
    return np.where(error_count > ROWS, LABELS[::-1], LABELS)


def test_the_paired_interval_detects_what_the_separate_intervals_do_not():
    before, after = (create_report(predict_with_errors(count)) for count in (80, 64))
    after.outputs.predictions = after.outputs.predictions[::-1]
    models, caveats = compare_models(before, after)
    assert models.difference.value == pytest.approx(0.08)
    assert models.difference.low > 0 and models.after.low < models.before.high
    assert not caveats


def test_the_interval_resamples_whole_units():
    before = create_report(predict_with_errors(80))
    models, _ = compare_models(before, create_report(predict_with_errors(64), unit=ROWS // 20))
    assert models.unit_count == 10 and models.difference.low < 0


def test_images_are_matched_by_digest_change_log_or_path(tmp_path):
    before, new_paths = create_report(LABELS), [f"test/{row}.jpg" for row in ROWS]
    entries = [{"original": f"{row}.png", "path": new_paths[row]} for row in ROWS[:150]]
    (tmp_path / "changes.log").write_text("\n".join(map(json.dumps, entries)))
    for options, expected_count, expected_caveat in [
        ({"path": new_paths}, 200, ""),
        ({"digest": ROWS + 200}, 200, "files differ"),
        ({"path": new_paths, "digest": ROWS + 200, "root": tmp_path}, 150, "Only those in both"),
    ]:
        models, caveats = compare_models(before, create_report(LABELS, **options))
        assert (models.image_count, models.difference.value) == (expected_count, 0)
        assert expected_caveat in " ".join(caveats)


def test_different_test_sets_are_not_compared():
    after = create_report(LABELS, path=[f"other/{row}.png" for row in ROWS], digest=ROWS + 200)
    models, [reason] = compare_models(create_report(LABELS), after)
    assert models is None and "share 0 images" in reason


def test_regression_and_multilabel_models_use_their_metrics():
    before, after = (create_report(ROWS + error, ROWS, "regression") for error in (3, -1))
    models, _ = compare_models(before, after)
    assert (models.difference.value, models.higher_is_better) == (-2, False)

    before, after = (
        create_report(LABELS, task="multilabel", scores={c: sign * (c == LABELS) for c in "ab"})
        for sign in (0, 1)
    )
    models, _ = compare_models(before, after)
    assert (models.metric, models.difference.value) == ("mean AUC", 0.5)


def test_the_command_reports_a_finding_that_went(make_study, tmp_path, capsys):
    def add_site(photo):
        photo.row["site"] = "x" if photo.has_cue else "y"

    root, output = make_study(add_site, count=120), tmp_path / "comparison" / "comparison.json"
    shortcut.audit(root, output=tmp_path / "before", quick=True)
    table = pd.read_csv(root / "table.csv")
    table.assign(site=np.where(table.index // 2 % 3, "x", "y")).to_csv(
        root / "table.csv", index=False
    )
    shortcut.audit(root, output=tmp_path / "after", quick=True)
    arguments = [
        "compare",
        *map(str, (tmp_path / "before", tmp_path / "after", "-o", output.parent)),
    ]

    assert main(arguments) == main(arguments) == 0
    assert "no predictions.csv" in capsys.readouterr().out
    changes = {item["id"]: item["change"] for item in json.loads(output.read_text())["findings"]}
    assert changes["column:site"] == "went"
    output.write_text("{}")
    assert (main(arguments), output.read_text()) == (2, "{}")
