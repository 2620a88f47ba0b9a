"""Measure how much a split by image inflates the score, compared with a split by subject.

    python -m scripts.benchmarks.overlap_effect IMAGES LEAVES.csv

LEAVES.csv has the columns path and leaf_id. Each leaf gets a random label, so a score above chance
can only come from memorizing leaves.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import shortcut
from scripts.command_line import create_parser
from shortcut.schema import format_estimate

TEST_FRACTION = 0.25


def print_scores(split_unit: str, report: shortcut.Report) -> None:
    assessment = report.assessment
    reported = format_estimate(assessment.reported)
    print(f"Split by {split_unit}: reported {reported}, chance {assessment.chance:.2f}")
    if assessment.expected:
        print(f"  expected {format_estimate(assessment.expected)}")
    for finding in report.findings:
        if finding.cost and finding.label is None:
            print(f"  {finding.kind} adds {format_estimate(finding.cost)}. {finding.reliance}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("image_directory", type=Path)
    parser.add_argument("leaf_table", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    table, rng = pd.read_csv(args.leaf_table)[["path", "leaf_id"]], np.random.default_rng(args.seed)
    leaf_indices, leaf_ids = pd.factorize(table["leaf_id"])
    labels = rng.permutation(np.resize(["a", "b"], len(leaf_ids)))[leaf_indices]
    test_masks = {
        "image": rng.random(len(table)) < TEST_FRACTION,
        "leaf": (rng.random(len(leaf_ids)) < TEST_FRACTION)[leaf_indices],
    }
    with tempfile.TemporaryDirectory() as work_directory:
        for split_unit, is_test in test_masks.items():
            table_path = Path(work_directory, f"by_{split_unit}.csv")
            splits = np.where(is_test, "test", "train")
            table.assign(label=labels, split=splits).to_csv(table_path, index=False)
            dataset = shortcut.load(
                args.image_directory,
                table=table_path,
                label="label",
                group="leaf_id",
                split="split",
            )
            print_scores(split_unit, shortcut.audit(dataset, output=Path(work_directory, "audit")))


if __name__ == "__main__":
    main()
