"""Options that describe the user's model, shared by `audit`, `saliency` and `ablate`."""

from argparse import ArgumentParser

from shortcut.cli.options import add_weights_option


def add_model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "model options (read from the model when left out)"
    ).add_argument
    add(
        "--model",
        metavar="PATH",
        help="a timm or transformers directory, a checkpoint, or file.py:function",
    )
    add("--arch", metavar="NAME", help="a checkpoint's architecture: timm's, or torchvision:NAME")
    add("--classes", metavar="A,B", help="the class of each output, in order")
    add("--resize", type=int, metavar="N", help="to N x N, or the shorter edge with --center-crop")
    add("--center-crop", type=int, metavar="N", help="crop to N x N after resizing")
    add("--interpolation", metavar="NAME", help="bilinear, bicubic, nearest or lanczos")
    add("--mean", metavar="R,G,B", help="subtracted from pixels scaled to 0..1")
    add("--std", metavar="R,G,B", help="divides the pixels after that")
    add("--held-out", metavar="GLOB", help="with no split: the images it never saw, or 'all'")
    add("--threshold", type=float, metavar="P", help="the probability from which it says positive")
    add("--positive", metavar="CLASS", help="the positive one of two classes")


def add_baseline_options(parser: ArgumentParser) -> None:
    parser.add_argument("--backbone", metavar="TIMM_NAME", help="the baseline's pretrained network")
    add_weights_option(parser)


def add_boxes_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--boxes", metavar="FILE", help="your annotations: a table of path,x0,y0,x1,y1 or COCO JSON"
    )


def add_assessment_options(parser: ArgumentParser) -> None:
    """Add the model options, and those that only `audit` has."""
    add_model_options(parser)
    add_boxes_option(parser)
    add = parser.add_argument
    add("--predictions", metavar="CSV", help="assess these predictions instead of a model")
    add("--subgroup", action="extend", nargs="+", metavar="COL", help="score each value of COL")
