"""Fonts for a chart's labels. Matplotlib's own lacks Chinese, Japanese, Korean and more."""

from contextlib import suppress
from functools import cache
from typing import NamedTuple

from matplotlib.font_manager import fontManager, get_font

from runner.results.charts import Chart

_USUAL = "DejaVu Sans"


class Fonts(NamedTuple):
    families: list[str]
    # The labels that even these cannot draw in full.
    lacking: list[str]


@cache
def _family_with(character: str) -> str | None:
    upright = [
        each for each in fontManager.ttflist if each.style == "normal" and each.size == "scalable"
    ]
    for font in sorted(
        upright, key=lambda each: (each.name != _USUAL, "Sans" not in each.name, each.name)
    ):
        with suppress(OSError, RuntimeError):
            if "Last Resort" not in font.name and get_font(font.fname).get_char_index(
                ord(character)
            ):
                return font.name
    return None


def fonts_for(chart: Chart) -> Fonts:
    labels = [
        text
        for panel in chart.panels
        for text in (
            *(panel.x_label, panel.y_label, panel.title, *panel.rows, *panel.columns),
            *(layer.label for layer in panel.layers),
        )
        if not text.isascii()
    ]
    found = {text: [_family_with(each) for each in text if each.isprintable()] for text in labels}
    families = dict.fromkeys([_USUAL, *(name for each in found.values() for name in each if name)])
    return Fonts(list(families), [text for text, each in found.items() if None in each])
