"""Axis scales and tick labels, in plain text (mathtext is slow, and would read users' $ signs)."""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullFormatter

from runner.execution.arrays import Array

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _label(value: float, _: object = None) -> str:
    if 1e-3 <= value < 1e5:
        return f"{value:g}"
    mantissa, exponent = f"{value:.4e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(mantissa) == 1 else f"{float(mantissa):g}×{power}"


def zero_position(values: Array) -> float | None:
    """Where a zero stands on a log axis: a little left of everything else."""
    positive = values[(values > 0) & np.isfinite(values)]
    if not positive.size or not (values == 0).any():
        return None
    return float(positive.min() / max((positive.max() / positive.min()) ** 0.18, 2))


def label_log_axis(axis: Axis, most: int, zero: float | None = None, first: float = 0.0) -> None:
    """With a zero on the axis, ordinary ticks start at `first`."""
    low, high = axis.get_view_interval()
    low = max(low, first)
    decades = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1.0)
    span = math.log10(high / low)
    if span < 0.3:
        ticks = np.array(MaxNLocator(most - 1).tick_values(low, high))
    elif span < 0.8:
        ticks = np.outer(10**decades, [1, 1.5, 2, 3, 5, 7]).ravel()
    else:
        multiples = [1, 2, 5] if 3 * span <= most else [1, 3] if 2 * span <= most else [1]
        ticks = np.outer(10 ** decades[:: math.ceil(span / most)], multiples).ravel()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    # Each tick takes a millisecond to draw, so small panels go without the minor ones.
    minor = np.outer(10**decades, np.arange(2, 10) if span < 7 and most > 4 else []).ravel()
    axis.set_minor_locator(FixedLocator(minor[(minor >= low) & (minor <= high)].tolist()))
    axis.set_minor_formatter(NullFormatter())
    axis.set_ticks([*([zero] if zero else []), *ticks])
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: "0" if value == zero else _label(value))
    )
