"""Tables as people read them, with digits that match the uncertainty."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from runner.errors import counted
from runner.results.findings import CRITERIA, LAW_INTERVAL, NESTED_INTERVAL

# An MC error under this share of the standard error says nothing.
_IDLE_MC_ERROR = 1e-3
SPREAD_TITLE = "Spread of the outputs"
# The tables that are shown beside the estimates, with their titles.
HEADLINE_TABLES = {
    "intervals": "Intervals side by side",
    "bias": "Bias, and the estimate corrected for it",
    "coverage": "Measured coverage",
    "comparison": "Comparison of models",
    "rivals": "Rival minima",
    "controls": "Controls",
    "standards": "Standards, read back from the curve",
    "subjects": "Subjects",
    "inputs": "Inputs",
    "sensitivity": "Sensitivity",
    "diagnostics": "Convergence",
}


@dataclass
class Shown:
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    hidden: int
    footnotes: list[str] = field(default_factory=list)


def on_one_line(shown: Shown) -> Shown:
    """With each interval in brackets after its estimate, not under it."""

    def joined(cell: str, is_number: bool) -> str:
        return re.sub(r"\n(.+)", r" (\1)", cell).strip() if is_number else cell

    return replace(shown, rows=[list(map(joined, row, shown.numeric)) for row in shown.rows])


def column_parts(shown: Shown, width: int) -> list[list[int]]:
    """The columns in sets that fit so many characters. Each set starts with the first column."""
    columns = zip(shown.headings, *shown.rows, strict=True)
    widths = [2 + max(len(line) for cell in each for line in cell.split("\n")) for each in columns]
    parts = [[0, 1]]
    for place in range(2, len(widths)):
        if parts[-1][-1] > 1 and sum(widths[each] for each in (*parts[-1], place)) > width:
            parts.append([0])
        parts[-1].append(place)
    return parts


def significant(value: float, digits: int) -> str:
    if not math.isfinite(value):
        return ""
    text = f"{value:.{digits}g}"
    return f"{float(text):.0f}" if "e+0" in text and abs(value) < 1e7 else text


def to_uncertainty(value: float, uncertainty: float) -> str:
    """Round to the second significant digit of the uncertainty."""
    if not (math.isfinite(value) and 1e-13 * abs(value) < uncertainty < math.inf):
        return significant(value, 7)
    place = math.floor(math.log10(uncertainty)) - 1
    size = max(abs(value), uncertainty)
    if 1e-4 <= size < 1e7:
        return f"{round(value, -place) + 0.0:.{max(-place, 0)}f}"
    rounded = round(value, -place)
    return f"{rounded:.{math.floor(math.log10(abs(rounded))) - place}e}" if rounded else "0"


def _uncertainty(row: Any) -> float:
    """For a lopsided interval, its shorter arm, so that neither end is rounded away."""
    arms = (row.se, row.estimate - row.ci_low, row.ci_high - row.estimate)
    return float(min((arm for arm in arms if arm > 0), default=math.nan))


def interval_text(row: Any) -> str:
    def end(value: float) -> str:
        scale = _uncertainty(row)
        if math.isnan(scale):
            return significant(value, 3)
        return to_uncertainty(value, min(scale, abs(value)) if 0 < row.ci_low < scale else scale)

    if math.isnan(row.ci_high):
        return "" if math.isnan(row.ci_low) else f"above {end(row.ci_low)}"
    return (
        f"below {end(row.ci_high)}"
        if math.isnan(row.ci_low)
        else f"{end(row.ci_low)} to {end(row.ci_high)}"
    )


def estimate_text(row: Any) -> str:
    return to_uncertainty(row.estimate, _uncertainty(row))


def _exact_text(row: Any) -> str:
    """Seven digits, or more if its interval is narrower than that."""
    is_fine = 1e-13 < _uncertainty(row) / abs(row.estimate or math.inf) < 1e-6
    return estimate_text(row) if is_fine else significant(row.estimate, 7)


def _mc_error_text(row: Any) -> str:
    is_idle = not row.mc_error > _IDLE_MC_ERROR * (
        row.se if row.se > 0 else 1e-3 * abs(row.estimate)
    )
    return "" if is_idle else significant(row.mc_error, 2)


def range_title(estimates: pd.DataFrame, level: float, method: str) -> str:
    """A simulation's range says how well the estimate is computed, not how the output varies."""
    is_precision = (
        method == "simulate"
        and not estimates["interval"].isin([LAW_INTERVAL, NESTED_INTERVAL]).any()
    )
    return f"{100 * level:g}% {'precision' if is_precision else 'interval'}"


def shown_estimates(
    estimates: pd.DataFrame, level: float, method: str, most: int, exact: bool = False
) -> Shown:
    """With `exact`, the estimate keeps seven digits, for checking against another program."""
    head, title = estimates.head(most), range_title(estimates, level, method)
    footnotes = list(dict.fromkeys(note for note in head["note"] if note))
    rows: list[Any] = list(head.itertuples())
    leading = list(head.columns[: head.columns.get_loc("name")])
    columns = {
        **{name: [_cell(value) for value in head[name]] for name in leading},
        "name": [row.name for row in rows],
        "estimate": [_exact_text(row) if exact else estimate_text(row) for row in rows],
        "se": [significant(row.se, 4 if exact else 2) for row in rows],
        title: [interval_text(row) for row in rows],
        "method": [row.interval for row in rows],
        "MC error": [_mc_error_text(row) for row in rows],
        "verdict": [
            ("" if row.name in CRITERIA else row.verdict)
            + (f" [{footnotes.index(row.note) + 1}]" if row.note else "")
            for row in rows
        ],
    }
    if method == "simulate" and head["se"].equals(head["mc_error"]):
        del columns["se"]
    columns = {name: cells for name, cells in columns.items() if any(cells) or name == "estimate"}
    numeric = [name in ("estimate", "se", "MC error", title) for name in columns]
    body = [list(row) for row in zip(*columns.values(), strict=True)]
    return Shown(list(columns), numeric, body, len(estimates) - len(head), footnotes)


def _cell(value: Any) -> str:
    return significant(value, 7) if isinstance(value, float) else str(value)


def _digits_apart(values: list[float]) -> int:
    """Four, or more if three different numbers would look alike. Two may do so by chance."""
    ordered = sorted({each for each in values if math.isfinite(each)})
    gaps = [(c - a) / max(abs(a), abs(c)) for a, c in zip(ordered, ordered[2:], strict=False)]
    least = min((each for each in gaps if each > 1e-12), default=1.0)
    return 4 if least > 1e-3 else 2 + math.ceil(-math.log10(least))


def shown_table(table: pd.DataFrame, most: int) -> Shown:
    head = table.head(most)
    floats = [name for name, column in head.items() if is_float_dtype(column)]
    digits = [_digits_apart(row) for row in head[floats].to_numpy().tolist()]
    columns = {
        str(name): [
            significant(v, 2 if "mc_error" in str(name) else own) if name in floats else str(v)
            for v, own in zip(column, digits, strict=True)
        ]
        for name, column in head.items()
        if "mc_error" not in str(name) or column.any()
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    body = [list(row) for row in zip(*columns.values(), strict=True)]
    return Shown(
        list(columns),
        [is_numeric_dtype(head[name]) for name in columns],
        body,
        len(table) - len(head),
    )


def shown_spread(tables: dict[str, pd.DataFrame], most: int) -> Shown | None:
    """Rounded to the SD, so that a narrow spread round a large value shows."""
    if not len(outputs := tables.get("outputs", pd.DataFrame())):
        return None
    rows = [
        [
            name,
            to_uncertainty(mean, sd / 10),
            significant(sd, 3),
            *(to_uncertainty(q, sd / 10) for q in quantiles),
        ]
        for name, mean, sd, *quantiles in outputs.head(most).to_numpy()
    ]
    headings = list(outputs.columns)
    return Shown(headings, [each != "name" for each in headings], rows, len(outputs) - len(rows))


def shown_checks(tables: dict[str, pd.DataFrame]) -> Shown | None:
    """One row for each check and outcome, with a count if there are several groups."""
    if not len(checks := tables.get("checks", pd.DataFrame())):
        return None
    parts = checks.groupby(["outcome", "check"], sort=False)
    summary = parts.agg(
        groups=("group", "size"), first=("group", "first"), detail=("detail", "first")
    )
    rows: list[Any] = list(summary.reset_index().sort_values("outcome", kind="stable").itertuples())
    is_grouped = checks["group"].nunique() > 1

    def detail(row: Any) -> str:
        if not is_grouped:
            return str(row.detail)
        where = f" In {row.first}:" if row.outcome == "failed" and row.first else ""
        return f"{counted(row.groups, 'group')}.{where} {row.detail}"

    body = [[row.check, row.outcome.replace("_", " "), detail(row)] for row in rows]
    return Shown(["check", "outcome", "detail"], [False] * 3, body, 0)
