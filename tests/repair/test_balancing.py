import pandas as pd
import pytest

import shortcut
from shortcut.repair.planning import create_plan


def test_weights_make_a_site_independent_of_the_class(workspace):
    paths = workspace.add_images()
    site_paths = paths[:6] + paths[10:12]
    sites = ["X" if path in site_paths else "Y" for path in paths]
    pd.DataFrame({"file": paths, "site": sites}).to_csv(workspace.root / "sites.csv", index=False)
    workspace.run_audit(workspace.create_finding("column", "site", site_paths))
    workspace.run_repair()
    data = shortcut.load(workspace.output_directory)
    images = data.images.assign(site=data.columns["site"])
    totals = images.query("split == 'train'").groupby(["label", "site"])["weight"].sum()
    assert totals.tolist() == pytest.approx([4, 4, 4, 4], abs=1e-4)
    assert (images["subgroup"] == "site=" + images["site"]).all()


def test_cue_that_coincides_with_the_class_names_the_images_to_collect(workspace):
    finding = workspace.create_finding("capture_time", "hour", workspace.add_images()[:10])
    plan = create_plan(workspace.run_audit(finding))
    assert plan.balancing.weights is None and plan.remaining
    [line] = [line for line in plan.lines if line.startswith("Only new data")]
    assert 'b images for which "The hour is X" holds' in line
    assert 'a images for which "The hour is X" does not hold' in line


@pytest.mark.parametrize(("first_row", "has_subgroups"), [(1, True), (3, False)])
def test_suspect_has_no_weights_and_defines_subgroups_only_if_strong(
    workspace, first_row, has_subgroups
):
    flagged = workspace.add_images()[first_row : first_row + 10]
    workspace.run_audit(workspace.create_finding("image_statistics", "hue", flagged, "suspect"))
    plan = create_plan(workspace.audit_directory)
    assert plan.balancing.weights is None and "`suspects=True`" in plan.lines[-1]
    assert (plan.balancing.subgroups is not None) == has_subgroups
    balancing = create_plan(workspace.audit_directory, suspects=True).balancing
    assert balancing.weights.max() > 1 and set(balancing.subgroups) == {"hue=yes", "hue=no"}
