"""Slice sampling of a normal distribution with bounds."""

import numpy as np

from bayesnb.kernels.jit import loop


@loop
def slice_sample(
    mode: np.ndarray,
    slope: np.ndarray,
    directions: np.ndarray,
    pulls: np.ndarray,
    bounded: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> None:
    """Fill each row of `out` after one step along each of the `directions`.

    `pulls` are the directions times the precision, and scaled so that the normal has unit variance
    along each. The first `bounded` coordinates stay positive.
    """
    point = mode.copy()
    steps_to_zero = -1 / directions  # for a coordinate that stands at 1
    slope_along = (directions * slope).sum(axis=1)
    for draw in range(len(out)):
        for move in range(len(directions)):
            # Along this direction the density is a standard normal, and the point stands at `z`.
            z = slope_along[move]
            for j in range(len(point)):
                z += pulls[move, j] * (point[j] - mode[j])
            half_width = np.sqrt(z * z + 2 * rng.standard_exponential())
            low = -z - half_width
            high = -z + half_width

            for j in range(bounded):
                limit = point[j] * steps_to_zero[move, j]
                low = max(low, limit) if directions[move, j] > 0 else low
                high = min(high, limit) if directions[move, j] < 0 else high

            step = low + (high - low) * rng.random()
            for j in range(len(point)):
                point[j] += step * directions[move, j]
        for j in range(len(point)):
            out[draw, j] = max(point[j], 0.0) if j < bounded else point[j]
