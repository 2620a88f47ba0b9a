"""Color a saliency map, and draw it over an image."""

import cv2
import numpy as np

from shortcut.utils.resizing import resize_array

HEATMAP_OPACITY = 0.55


def colorize_heatmap(heatmap: np.ndarray) -> np.ndarray:
    """Return RGB colors for a map with values from 0 to 1."""
    levels = (np.nan_to_num(heatmap.astype(np.float32)).clip(0, 1) * 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)


def overlay_heatmap(image: np.ndarray, heatmap: np.ndarray) -> np.ndarray:
    """Return `heatmap` over `image` in grayscale, since its colors would read as attention."""
    colors = colorize_heatmap(resize_array(heatmap.astype(np.float32), image.shape))
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    return (HEATMAP_OPACITY * colors + (1 - HEATMAP_OPACITY) * gray).astype(np.uint8)
