"""Measure how much of the worst-subgroup gap `fix` and `train` close, for cues that stay.

    python -m scripts.benchmarks.subgroups DATA_DIRECTORY [--trials source cast] [--routes pixels]

DATA_DIRECTORY holds apple/, beans/ and kermany/. In each trial a cue agrees with the class in 95%
of 280 training images, and in half of 120 test images. The gap is between `train` on these images
("plain") and on as many without the correlation ("balanced"). The routes that should close it:

declared  `train --subgroup site`, with the cue in a table
column    `audit`, `fix` and `train`, with the cue in a table
pixels    `audit`, `fix` and `train`, with no table
"""

import tempfile
from pathlib import Path

import pandas as pd
import torch
from PIL import Image

import shortcut
from scripts.benchmarks.planted_subgroups import TRIALS, write_trial
from scripts.command_line import create_parser
from shortcut.models.preprocessing import ResizePreprocessor

AGREEMENT = 0.95
ROUTES = ("declared", "column", "pixels")


@torch.no_grad()
def score_subgroups(model_directory: Path, root: Path, table: pd.DataFrame) -> pd.Series:
    """Return the worst and mean accuracy over class and cue, on the unrepaired test images."""
    module = shortcut.load_model(model_directory).module.eval()
    preprocess = ResizePreprocessor.from_timm(module.pretrained_cfg)
    test = table[table["split"] == "test"]
    outputs = [module(preprocess(Image.open(root / path))[None]) for path in test["path"]]
    predictions = [module.pretrained_cfg["label_names"][output.argmax()] for output in outputs]
    accuracies = (test["label"] == predictions).groupby([test["label"], test["cue"]]).mean()
    return pd.Series({"worst": accuracies.min(), "mean": accuracies.mean()})


def run_trial(
    name: str, data_directory: Path, directory: Path, routes: list[str], seed: int
) -> pd.DataFrame:
    """Return the scores (columns) of the two reference models and of each route (rows)."""
    root, table_path = directory / "images", directory / "sites.csv"
    write_trial(TRIALS[name], data_directory, directory / "uncorrelated", 0.5, seed)
    table = write_trial(TRIALS[name], data_directory, root, AGREEMENT, seed)
    sites = table["cue"].map({False: "north", True: "south"})
    table[["path"]].assign(site=sites).to_csv(table_path, index=False)

    scores = {}
    for route in ("plain", "balanced", *routes):
        data, options = directory / "uncorrelated" if route == "balanced" else root, {}
        if route == "declared":
            options = {"table": table_path, "subgroup": "site"}
        elif route in ROUTES:
            audit_directory, data = directory / f"{route}-audit", directory / f"{route}-repaired"
            if not data.exists():
                audit_table = table_path if route == "column" else None
                shortcut.audit(root, output=audit_directory, table=audit_table)
                shortcut.fix(audit_directory, data)
        result = shortcut.train(data, directory / f"{route}-model", seed=seed, **options)
        scores[route] = score_subgroups(result.folder, root, table)
        print(f"{name}, seed {seed}, {route}: {scores[route].round(2).to_dict()}", flush=True)
    return pd.DataFrame(scores).T


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--seeds", dest="seed_count", type=int, default=3)
    parser.add_argument("-o", "--output", type=Path, help="keep the data and models, and resume")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary_directory:
        output = Path(args.output or temporary_directory)
        for name in args.trials:
            runs = [
                run_trial(name, args.data_directory, output / f"{name}-{seed}", args.routes, seed)
                for seed in range(args.seed_count)
            ]
            scores = sum(runs) / len(runs)
            gains = scores["worst"] - scores["worst"]["plain"]
            print(name, scores.assign(gap_closed=gains / gains["balanced"]).round(2), sep="\n")


if __name__ == "__main__":
    main()
