"""Lay the rows of some resamples out as curves, and back."""

import numpy as np

from runner.execution.arrays import Array


class Stacking:
    """Flat arrays end in the row and the resample. Group g of resample b is curve g * count + b."""

    def __init__(self, member: Array, groups: int, count: int) -> None:
        """`member` is each row's group, by row and resample; one column serves all resamples."""
        self.groups, self.count, self.member = groups, count, member
        self.real: Array | None = None
        if groups == 1:
            return
        member = np.broadcast_to(member, (len(member), count))
        self._curve = member * count + np.arange(count)
        self._place = np.empty_like(self._curve)
        for group in range(groups):
            own = member == group
            self._place[own] = own.cumsum(axis=0)[own] - 1
        source = np.full((self._place.max() + 1, groups * count), -1)
        source[self._place, self._curve] = np.arange(len(member))[:, None]
        self.real = source >= 0
        # Padding repeats a row of its own curve, for which the model has a value.
        self._source = np.where(self.real, source, np.maximum(source[0], 0))

    def stacked(self, values: Array) -> Array:
        if self.groups == 1:
            return values
        resample = 0 if values.shape[1] == 1 else np.tile(np.arange(self.count), self.groups)
        return values[self._source, resample]

    def flat(self, values: Array) -> Array:
        return values if self.groups == 1 else values[..., self._place, self._curve]

    def by_group(self, values: Array) -> Array:
        """From an array that ends in the curve, one that ends in the group and the resample."""
        return values.reshape(*values.shape[:-1], self.groups, -1)
