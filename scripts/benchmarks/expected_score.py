"""Measure the error of the audit's expected score on real images with a planted cue.

    python -m scripts.benchmarks.expected_score DATA

DATA contains isic, beans and flowers. The true score is the baseline's balanced accuracy on the
same test images when the cue has the same rate in both classes.
"""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import shortcut
from scripts.benchmarks.linear_probe import LinearProbe
from scripts.benchmarks.planted_cues import (
    CUES,
    NO_CUE,
    PlantedCue,
    Sample,
    render_jpeg,
    write_planted_dataset,
)
from scripts.command_line import create_parser
from shortcut.io.images import decode_image, read_image

# (task, cue name, the cue's rate in each class)
CASES = [
    ("lesions", "tag", (0.05, 0.95)),
    ("lesions", "ruler", (0.1, 0.65)),
    ("lesions", "compression", (0.2, 0.8)),
    ("beans", "stamp", (0.05, 0.95)),
    ("beans", "loose tag", (0.0, 1.0)),
    ("beans", "small size", (0.1, 0.9)),
    ("roses", "ruler", (0.05, 0.95)),
    ("roses", "loose tag", (0.2, 0.8)),
    ("roses", "compression", (0.1, 0.9)),
    ("daisies", "tag", (0.0, 0.7)),
    ("daisies", "stamp", (0.1, 0.9)),
    ("daisies", "small size", (0.15, 0.85)),
]


def compute_true_score(samples: list[Sample], cue: PlantedCue, cue_rate: float) -> float:
    """Average the test scores with and without `cue`, weighted by `cue_rate`."""
    train_samples = [sample for sample in samples if sample.split == "train"]
    test_samples = [sample for sample in samples if sample.split == "test"]
    probe = LinearProbe(
        [read_image(sample.output_path) for sample in train_samples],
        np.eye(2, dtype=bool)[[sample.label for sample in train_samples]],
    )
    labels, rng = [sample.label for sample in test_samples], np.random.default_rng(7)

    def score_with_cue(test_cue: PlantedCue) -> float:
        files = [render_jpeg(sample.source_path, test_cue, rng) for sample in test_samples]
        predictions = probe.predict_classes([decode_image(content).image for content in files])
        return balanced_accuracy_score(labels, predictions)

    return cue_rate * score_with_cue(cue) + (1 - cue_rate) * score_with_cue(NO_CUE)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    expected_errors, reported_errors, coverage_count = [], [], 0
    for task, cue_name, cue_rates in CASES:
        cue = CUES[cue_name]
        with tempfile.TemporaryDirectory() as directory:
            samples = write_planted_dataset(
                args.data_directory, task, cue, cue_rates, Path(directory), args.seed
            )
            assessment = shortcut.audit(directory).assessment
            true_score = compute_true_score(samples, cue, sum(cue_rates) / 2)
        reported, expected = assessment.reported, assessment.expected
        # Without an expected score, a user would rely on the reported score.
        expected_errors.append(abs((expected or reported).value - true_score))
        reported_errors.append(abs(reported.value - true_score))
        coverage_count += bool(expected and expected.low <= true_score <= expected.high)
        expected_text = f"{expected.value:.2f}" if expected else f"none ({assessment.explanation})"
        print(
            f"{task}, {cue_name} on {cue_rates[0]:.0%} and {cue_rates[1]:.0%}: "
            f"reported {reported.value:.2f}, expected {expected_text}, true {true_score:.2f}",
            flush=True,
        )
    print(
        f"Expected score: mean error {100 * np.mean(expected_errors):.1f} points, "
        f"maximum {100 * max(expected_errors):.1f}. "
        f"Reported score: mean error {100 * np.mean(reported_errors):.1f} points. "
        f"The interval contains the true score in {coverage_count} of {len(CASES)} cases."
    )


if __name__ == "__main__":
    main()
