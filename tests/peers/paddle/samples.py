"""Random data on which two formulas that are only algebraically equal give different results."""

import numpy as np


def largest_code(bits: int) -> int:
    return 2 ** (bits - 1) - 1


def nudged(random: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Each value as a float32, or one of that float's two neighbours."""
    values = values.astype(np.float32)
    return np.nextafter(values, values * random.choice(np.float32([0, 1, 2]), values.shape))


def near_ties(random: np.random.Generator, shape: tuple[int, ...], threshold: np.ndarray, qmax: int) -> np.ndarray:
    """Within 1.2 times the threshold: half of the values on or next to a tie between codes, the others anywhere."""
    levels = random.uniform(-1.2 * qmax, 1.2 * qmax, shape)
    levels = np.where(random.random(shape) < 0.5, np.floor(levels) + 0.5, levels)
    return nudged(random, levels * threshold / qmax)


def along(axis: int | None, scales: np.ndarray, rank: int) -> np.ndarray:
    """The scales, shaped to broadcast along that axis."""
    return scales.reshape([-1 if each == axis else 1 for each in range(rank)])


def reaching(
    random: np.random.Generator, shape: tuple[int, ...], scales: np.ndarray, qmax: int, axis: int | None = None
) -> np.ndarray:
    """Like near_ties, but the greatest magnitude, of the tensor or of each channel, is its scale."""
    threshold = along(axis, scales, len(shape))
    x = np.clip(near_ties(random, shape, threshold, qmax), -threshold, threshold)
    by_channel = x.reshape(1, -1) if axis is None else np.moveaxis(x, axis, 0)
    for channel, scale in zip(by_channel, scales, strict=True):
        channel.flat[random.integers(channel.size)] = scale * random.choice([-1, 1])
    return x


def thresholds(random: np.random.Generator, count: int, qmax: int, step: int) -> np.ndarray:
    """On odd steps, powers of two times qmax, with which ties are exact."""
    chosen = qmax * 2.0 ** random.integers(-9, 0, count) if step % 2 else random.uniform(0.05, 6, count)
    return chosen.astype(np.float32)
