"""Print what the baseline, and a new probe, score without the subject or without a region.

python scripts/recipes/ablations.py IMAGES -o DIR [--masks MASKS] [--region X0,Y0,X1,Y1]
"""

import argparse

import shortcut


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the image directory")
    parser.add_argument("-o", "--output", required=True, help="where to write ablations.csv")
    parser.add_argument("--masks", help="a directory of subject masks")
    parser.add_argument("--region", help="in fractions of the image")

    result = shortcut.ablate(**vars(parser.parse_args()))
    print(result.table[["view", "model_score", "probe_score"]].round(2).to_string(index=False))
    print(*result.lines, sep="\n")


if __name__ == "__main__":
    main()
