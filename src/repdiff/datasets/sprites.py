"""White squares, ellipses and hearts on black, with the sizes of those in dSprites."""

import numpy as np

SIDE = 64
_AREAS = (369, 289, 224)  # pixels covered at scale 1
_BLOCK = 256


def _in_square(right: np.ndarray, up: np.ndarray) -> np.ndarray:
    return np.maximum(abs(right), abs(up)) <= 0.5


def _in_ellipse(right: np.ndarray, up: np.ndarray) -> np.ndarray:
    return right**2 + (2 * up) ** 2 <= 2 / np.pi


def _in_heart(right: np.ndarray, up: np.ndarray) -> np.ndarray:
    t = np.linspace(0, np.pi, 1024)
    edge_right = 16 * np.sin(t) ** 3
    edge_up = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    # The curve encloses 180π, and a sprite's centre is the middle of its bounding box.
    unit = np.sqrt(180 * np.pi)
    right, up = abs(right) * unit, up * unit + (edge_up.min() + edge_up.max()) / 2
    # Every ray from the curve's origin meets it once, so a radius for each angle describes it.
    edge_angle, edge_radius = np.arctan2(edge_right, edge_up), np.hypot(edge_right, edge_up)
    return np.hypot(right, up) <= np.interp(np.arctan2(right, up), edge_angle, edge_radius)


_OF_AREA_ONE = (_in_square, _in_ellipse, _in_heart)


def render_sprites(
    shape: np.ndarray, scale: np.ndarray, orientation: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Draw one sprite for each entry of the arguments, as uint8 (n, 64, 64) of 0 and 255.

    `shape` is 0 (square), 1 (ellipse) or 2 (heart), and `orientation` turns anticlockwise, in
    radians. `x` and `y` are the centre's column and row. Whole numbers are the middles of pixels.
    """
    shape, scale, orientation, x, y = np.broadcast_arrays(shape, scale, orientation, x, y)
    images = np.zeros((len(shape), SIDE, SIDE), np.uint8)
    pixels = np.arange(SIDE)
    for index, (inside, area) in enumerate(zip(_OF_AREA_ONE, _AREAS, strict=True)):
        chosen = np.flatnonzero(shape == index)
        for start in range(0, len(chosen), _BLOCK):
            rows = chosen[start : start + _BLOCK]
            each = (rows, None, None)
            length = scale[each] * np.sqrt(area)
            right, up = (pixels - x[each]) / length, (y[each] - pixels[:, None]) / length
            cos, sin = np.cos(orientation[each]), np.sin(orientation[each])
            images[rows] = inside(cos * right + sin * up, cos * up - sin * right) * np.uint8(255)
    return images
