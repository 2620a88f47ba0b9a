"""Model defaults that are available without importing torch."""

from shortcut.exceptions import InputError

DEFAULT_ARCH = "mobilenetv3_small_100.lamb_in1k"
SPLIT_FILE = "splits.csv"

MAP_SIZE = 56
"""The height and width of a saliency map."""
OCCLUSION = "occlusion"
SALIENCY_METHODS = {
    "gradcam": "GradCAM",
    "hirescam": "HiResCAM",
    "gradcam++": "GradCAMPlusPlus",
    "xgradcam": "XGradCAM",
    "layercam": "LayerCAM",
    "gradcam-elementwise": "GradCAMElementWise",
    "eigencam": "EigenCAM",
    "eigengradcam": "EigenGradCAM",
}
"""Each gradient method's class in the grad-cam package."""


def validate_saliency_method(method: str) -> None:
    if method not in (*SALIENCY_METHODS, OCCLUSION):
        names = ", ".join([*SALIENCY_METHODS, OCCLUSION])
        raise InputError(f"There is no saliency method called {method!r}. Use one of {names}.")
