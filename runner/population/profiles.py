"""The ends of profile intervals, all walked to at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array
from runner.formula.tree import Node
from runner.model.quantities import Quantity
from runner.population.descent import Pull, descend
from runner.population.estimation import PopulationFit, away_from_zero

_MOST_STEPS, _LONGEST_STRIDE = 14, 4.0
# The signed root of the deviance must come this near its aim, from where one more step is taken.
_NEAR = 0.03
# A pull is this many times as stiff as the profile.
_STIFFNESS = 100.0


class Walk(NamedTuple):
    quantity: Quantity
    base: Node
    se: float
    # The signed root of the deviance at each end.
    aim: float
    # The base's own limits, and how far it may go and still count as bounded.
    limits: tuple[float, float]
    reach: float
    # Whether the spreads and the noise are fitted anew, or held.
    frees_variances: bool
    # If not, it starts with every spread clear of zero.
    starts_at_the_fit: bool = True


def profile_ends(fit: PopulationFit, walks: Sequence[Walk]) -> Array:
    """By walk and side. A side that the data leave open is infinite."""
    which, sides = np.repeat(np.arange(len(walks)), 2), np.tile([-1.0, 1.0], len(walks))
    se, aim, reach = np.array([(each.se, each.aim, each.reach) for each in walks])[which].T
    free = np.tile(
        np.array([each.frees_variances for each in walks])[which], (len(fit.centre.point), 1)
    )
    free[fit.curve] = True
    pull = Pull([(each.quantity, each.base) for each in walks], which, se, se)
    now = fit.centre.take(np.zeros(len(which), dtype=int))
    centre = pull.values(now.point)[0]
    if not all(each.starts_at_the_fit for each in walks):
        afar = np.flatnonzero(~np.array([each.starts_at_the_fit for each in walks])[which])
        near = now.take(afar)
        now.put(afar, fit.laplace.at(away_from_zero(near, fit.effects, 1.0), near))
    room = sides * (np.ravel([each.limits for each in walks]) - centre)
    # Distances from the centre: the furthest known to be inside, and the nearest outside.
    inside, outside = np.zeros(len(which)), np.full(len(which), np.inf)
    distance, going = (
        np.minimum(aim * se, np.minimum(room, reach)),
        np.flatnonzero(room > 1e-6 * se),
    )
    distance[room <= 1e-6 * se] = room[room <= 1e-6 * se]
    for _ in range(_MOST_STEPS):
        if not going.size:
            break
        tried, side, wanted = distance[going], sides[going], aim[going]
        weight = _STIFFNESS * (wanted / tried) ** 2
        own = Pull(pull.bases, which[going], centre[going] + side * tried, weight)
        found, _ = descend(fit.laplace, now.take(going), 2e-3, 25, free[:, going], own)
        reached = side * (own.values(found.point)[0] - centre[going])
        root = np.sqrt(2 * np.maximum(found.cost - fit.centre.cost, 1e-8))
        slope = weight * (tried - reached) / root
        is_inside, is_pinned = root < wanted, reached < 0.5 * tried
        inside[going] = np.where(
            is_inside & ~is_pinned, np.maximum(reached, inside[going]), inside[going]
        )
        outside[going] = np.where(
            is_inside & ~is_pinned, outside[going], np.where(is_pinned, tried, reached)
        )
        newton = reached + (wanted - root) / np.maximum(slope, 1e-300)
        is_bracketed = (inside[going] <= newton) & (newton <= outside[going]) & ~is_pinned
        halfway = np.minimum((inside[going] + outside[going]) / 2, _LONGEST_STRIDE * tried)
        following = np.minimum(np.where(is_bracketed, newton, halfway), _LONGEST_STRIDE * tried)
        furthest = np.minimum(room, reach)[going]
        is_at_the_end = is_inside & ~is_pinned & (tried >= furthest)
        is_done = is_at_the_end | (is_bracketed & (np.abs(root - wanted) < _NEAR * wanted))
        distance[going] = np.minimum(following, furthest)
        is_open = is_at_the_end & (reach < room)[going]
        distance[going[is_at_the_end]] = np.where(is_open, np.inf, furthest)[is_at_the_end]
        now.put(going, found)
        going = going[~is_done]
    distance[going[np.isinf(outside[going])]] = room[going[np.isinf(outside[going])]]
    return (centre + sides * distance).reshape(-1, 2)
