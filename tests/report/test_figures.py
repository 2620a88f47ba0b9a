from dataclasses import replace
from io import StringIO
from xml.etree import ElementTree

import pandas as pd

from shortcut.report.figures import name_figures, render_figures
from shortcut.report.methods import render_methods
from shortcut.schema import Bar, Chart, Estimate, Histogram


def list_svg_text(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_every_chart_and_histogram_gets_a_safe_unique_name(make_report):
    report = make_report(text="../<b>\x01 & =1")
    files = render_figures(name_figures(replace(report, findings=report.findings * 2)))
    stems = [f"artifact-0-b-1{suffix}" for suffix in ("", "_2", "_3", "_4")]
    stems += ["model-accuracy", "model-b-1", "model-b-1_2"]
    assert set(files) == {f"figures/{stem}.{suffix}" for stem in stems for suffix in ("svg", "csv")}
    assert "../<b>\ufffd & =1" in list_svg_text(files["figures/model-b-1.svg"])


def test_a_chart_has_the_same_numbers_as_svg_and_csv():
    bars = (Bar("=a", (Estimate(0.5, 0.4, 0.7), None)), Bar("b", (None, Estimate(0.25, 0.2, 0.3))))
    files = render_figures({"f": Chart("Scores", ("model", "sham"), bars, chance=0.1)})
    assert pd.read_csv(StringIO(files["f.csv"])).to_numpy().tolist() == [
        ["'=a", "model", 0.5, 0.4, 0.7, 0.1],
        ["b", "sham", 0.25, 0.2, 0.3, 0.1],
    ]
    assert {"Scores", "model", "sham", "=a", "0.50", "chance"} < set(list_svg_text(files["f.svg"]))


def test_a_categorical_histogram_labels_every_bin():
    names = tuple(f"Scanner model number {number}" for number in range(12))
    histogram = Histogram("Scanners", names, {"sick": (1 / 12,) * 12}, is_categorical=True)
    files = render_figures({"f": histogram})
    assert set(names) < set(list_svg_text(files["f.svg"]))
    assert pd.read_csv(StringIO(files["f.csv"]))["bin"].tolist() == list(names)


def test_methods_state_the_counts_results_settings_and_versions(make_gallery_report):
    report = make_gallery_report(text="<b>|x")
    text = render_methods(report, report.pairs)
    for expected in (
        "400 images with shortcut 0.1.0",
        "train, 300; test, 100",
        "36 pairs of copies",
        "Accuracy was 0.96 (0.92 to 0.99)",
        r'- label: \["\<b\>\|x"\]',
    ):
        assert expected in text
    assert "<b>" not in text
