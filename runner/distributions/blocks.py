"""Blocks of a series, drawn so that its seasons stay in place: for the bootstrap, and forcing."""

import numpy as np

from runner.execution.arrays import Array


def nearby_blocks(
    uniforms: Array, places: Array, allowed: range, reach: float = np.inf, season: int = 1
) -> Array:
    """For each place, an allowed one that is whole seasons away, and no further than `reach`.

    With a season this is the seasonal block bootstrap of Dudek et al. (2014).
    """
    back = np.floor(np.minimum(places - allowed.start, reach) / season)
    forth = np.floor(np.minimum(allowed.stop - 1 - places, reach) / season)
    return places + season * ((uniforms * (back + forth + 1)).astype(int) - back.astype(int))
