"""Test whether the audit distinguishes a model that relies on a tag from one that does not.

    python -m scripts.benchmarks.tag_reliance DATA -o DIR

DATA contains isic, beans and flowers. One model is trained on images with a tag on 95% of one class
and 5% of the other, and one on the same images without tags. Both are audited on the tagged images.
"""

from pathlib import Path

import shortcut
from scripts.benchmarks.planted_cues import CUES, TASKS, write_planted_dataset
from scripts.command_line import create_parser

CUE_RATES = {"tagged": (0.05, 0.95), "untagged": (0, 0)}


def print_reliance(report: shortcut.Report) -> None:
    """Print the model's reliance on each artifact leak, and the captions of its saliency maps."""
    for finding in report.findings:
        if finding.kind == "artifact" and finding.severity == "leak":
            print(f"  {finding.cue}: model_uses is {finding.model_uses}. {finding.reliance}")
    for exhibit in report.assessment.exhibits:
        if exhibit.type == "gallery":
            print(f"  {exhibit.title}: {exhibit.caption}")


def main() -> None:
    overlay_cues = [name for name, cue in CUES.items() if cue.draw_overlay]
    parser = create_parser(__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--task", choices=TASKS, default="lesions")
    parser.add_argument("--cue", choices=overlay_cues, default="tag")
    args = parser.parse_args()

    for variant, cue_rates in CUE_RATES.items():
        image_directory, model_directory = args.output / variant, args.output / f"{variant}-model"
        write_planted_dataset(
            args.data_directory, args.task, CUES[args.cue], cue_rates, image_directory
        )
        test_score = shortcut.train(shortcut.load(image_directory), model_directory).scores["test"]
        report = shortcut.audit(
            args.output / "tagged", model=model_directory, output=args.output / f"{variant}-audit"
        )
        print(f"Trained on {variant} images, with a test score of {test_score.value:.2f} on them:")
        print_reliance(report)


if __name__ == "__main__":
    main()
