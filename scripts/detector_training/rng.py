"""The random number generator of the synthetic training data."""

import colorsys
from random import Random

import cv2
import numpy as np

Color = tuple[int, ...]
Interval = tuple[float, float]

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
CURVE_POINT_COUNT = 24


class DrawingRng(Random):
    """A `Random` that also samples colors, noise fields and curves."""

    def sample_bool(self, probability: float) -> bool:
        return self.random() < probability

    def sample_log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.random()

    def sample_gray(self, low: int, high: int) -> Color:
        return (self.randint(low, high),) * 3

    def sample_hsv_color(
        self, hue: Interval = (0, 1), saturation: Interval = (0.45, 1), value: Interval = (0.5, 1)
    ) -> Color:
        """Return an RGB color whose HSV components are uniform in the given intervals."""
        hsv = (self.uniform(*interval) for interval in (hue, saturation, value))
        return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(*hsv))

    def sample_annotation_color(self) -> Color:
        """Return white, gray, black, a corner of the RGB cube, red or a saturated color."""
        cube_corner = tuple(self.choice([0, 255]) for _ in range(3))
        red = self.randint(190, 255), self.randint(0, 40), self.randint(0, 40)
        light_gray, dark_gray = self.sample_gray(150, 255), self.sample_gray(0, 50)
        colors = [WHITE, light_gray, dark_gray, cube_corner, red, self.sample_hsv_color()]
        return self.choices(colors, [3, 1.2, 2, 1.5, 1.2, 3])[0]

    def sample_contrasting_color(self, color: Color) -> Color:
        if self.sample_bool(0.25):
            return self.sample_hsv_color()
        return self.sample_gray(0, 50) if sum(color) > 350 else self.sample_gray(215, 255)

    def spawn_numpy_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.getrandbits(32))

    def sample_noise(self, shape: tuple[int, ...], cell_size: float) -> np.ndarray:
        """Return standard normal noise on a grid of `cell_size` pixels, upsampled to `shape`."""
        grid_shape = [int(length / cell_size) + 2 for length in shape[:2]]
        grid = self.spawn_numpy_rng().standard_normal(grid_shape, dtype=np.float32)
        return cv2.resize(grid, shape[1::-1], interpolation=cv2.INTER_CUBIC)

    def sample_curve(self, length: float, curvature: float) -> np.ndarray:
        """Return the (x, y) points of a smooth curve whose midpoint is the origin."""
        progress = np.linspace(0, 1, CURVE_POINT_COUNT)
        wave = np.sin(self.uniform(0, 7) + self.uniform(1, 9) * progress)
        start_angle = self.uniform(0, 7)
        angles = start_angle + curvature * (self.gauss() * progress + self.gauss() * wave / 2)
        directions = np.c_[np.cos(angles), np.sin(angles)]
        points = np.cumsum(directions, axis=0) * length / CURVE_POINT_COUNT
        return points - points[CURVE_POINT_COUNT // 2]
