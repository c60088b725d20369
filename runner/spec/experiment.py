"""The keys of an experiment, for each method."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runner.numerics.losses import ROBUST_LOSSES
from runner.spec.data import DataSpec
from runner.spec.parameters import Parameter
from runner.spec.values import (
    AUTO_IS_NONE,
    EMPTY_IS_MAPPING,
    MAX_DRAWS,
    Count,
    Level,
    Number,
    Positive,
    Section,
    Text,
    Texts,
    Whole,
    one_of,
    to_list,
    to_number,
)

MAX_PARAMETERS = 200
MAX_LINES = 500
MAX_RESAMPLES = 10**7
BOOTSTRAP_INTERVALS = (
    "exact",
    "wald",
    "order",
    "studentized",
    "bca",
    "bc",
    "percentile",
    "basic",
    "normal",
)
BOOTSTRAP_SCHEMES = (
    *("iid", "pairs", "block", "moving", "circular", "stationary", "tapered", "sieve"),
    *("residual", "wild", "parametric", "decorrelated"),
)


def _to_lines(given: Any) -> list[str]:
    entries = to_list(given)
    if not all(isinstance(entry, str) for entry in entries):
        raise ValueError("expected equations, one a line, such as y = a + b*x.")
    lines: list[str] = []
    for line in (line.strip() for entry in entries for line in entry.splitlines()):
        if not line or line.startswith("#"):
            continue
        unfinished = lines and lines[-1].split("#")[0].rstrip().endswith((*"+-*/(,=",))
        if unfinished or (lines and line[0] in "+-*/)"):
            lines[-1] = f"{lines[-1].split('#')[0].rstrip()} {line}"
        else:
            lines.append(line)
    return lines


def _named_by_themselves(given: Any) -> Any:
    return given if isinstance(given, dict) else {str(each): each for each in to_list(given)}


def _to_statistics(given: Any) -> Any:
    if not isinstance(given, dict):
        return _named_by_themselves(given)
    # In {r: corr(x, y)} YAML ends the value at the comma and makes a key of the rest.
    mended: dict[str, Any] = {}
    for name, formula in given.items():
        last = next(reversed(mended), "")
        so_far = str(mended.get(last))
        if formula is None and so_far.count("(") > so_far.count(")"):
            mended[last] = f"{so_far}, {name}"
        else:
            mended[name] = formula
    return mended


def _to_span(given: Any) -> Any:
    ends = [to_number(end) for end in to_list(given)]
    if len(ends) > 2 or (len(ends) == 2 and ends[0] >= ends[1]):
        raise ValueError("expected an end time, or [start, end] with the start first.")
    return None if not ends else ends[0] if len(ends) == 1 else ends


def _to_triples(given: Any) -> Any:
    entries = to_list(given)
    triples = [entries] if entries and isinstance(entries[0], str) else entries
    if not all(isinstance(each, list | tuple) and len(each) == 3 for each in triples):
        raise ValueError("write each as [a, b, rank correlation].")
    return triples


def _to_trend(given: Any) -> Any:
    words = {"true": "linear", "yes": "linear", "false": "none", "no": "none"}
    return words.get(str(given).lower(), given)


def _to_outer_draws(given: Any) -> Any:
    return {"true": 500, "yes": 500, "false": 0, "no": 0}.get(str(given).lower(), given)


def _to_formats(given: Any) -> Any:
    word = str(given).lower()
    return [] if word in ("none", "false") else ["png"] if word == "true" else to_list(given)


def _folder_name(name: str) -> str:
    if re.search(r'[<>:"/\\|?*\x00-\x1f]', name) or not name.strip(". ") or len(name) > 100:
        raise ValueError(
            'it names a folder, so it needs 1 to 100 characters, none of < > : " / \\ | ? *.'
        )
    return name.strip().rstrip(".")


Lines = Annotated[list[str], BeforeValidator(_to_lines), Field(max_length=MAX_LINES)]
Parameters = Annotated[dict[Text, Parameter], EMPTY_IS_MAPPING, Field(max_length=MAX_PARAMETERS)]
Statistics = Annotated[
    dict[Text, Text], BeforeValidator(_to_statistics), Field(max_length=MAX_LINES)
]
Readings = Annotated[list[Number], BeforeValidator(to_list), Field(min_length=1)]
PerResponse = Annotated[
    dict[str, str] | str | None,
    BeforeValidator(
        lambda given: (
            {str(k): str(v) for k, v in given.items()}
            if isinstance(given, dict)
            else given
            if given is None
            else str(given)
        )
    ),
]
AutoCount = Annotated[Count | None, AUTO_IS_NONE]


class PlotSpec(Section):
    x: Text | None = None
    y: Text | None = None
    color: Text | None = None
    log_x: bool | None = None
    x_label: Text | None = None
    y_label: Text | None = None
    # The most groups whose curves are drawn.
    curves: Count = 96


class Placement(Section):
    """Where and how a run happens. None of this changes a result."""

    output_dir: Text
    executor: Annotated[str, one_of("local", "dask")]
    scheduler: Text | None
    workers: Annotated[Annotated[Whole, Field(ge=1, le=1024)] | None, AUTO_IS_NONE]
    figures: Annotated[
        list[Annotated[str, one_of("png", "svg", "pdf")]], BeforeValidator(_to_formats)
    ]


class Spec(Section):
    method: str
    name: Annotated[Text, AfterValidator(_folder_name)]
    question: Text | None
    data: DataSpec | None
    model: Lines
    parameters: Parameters
    N: AutoCount
    replicates: Annotated[Whole, Field(ge=1, le=10_000)]
    seed: Annotated[Whole, Field(ge=0)]
    level: Level
    plot: Annotated[PlotSpec, EMPTY_IS_MAPPING]

    @property
    def draws(self) -> int:
        return (self.N or 1) * self.replicates

    def formulas(self) -> dict[str, str]:
        """Every formula outside the model, by its key."""
        if self.data is None:
            return {}
        computed = {
            f"data.compute.{name}": text for name, text in (self.data.compute or {}).items()
        }
        return computed | ({"data.where": self.data.where} if self.data.where else {})

    def column_names(self) -> list[str]:
        """The columns that are named outside formulas."""
        return [name for name in (self.plot.x, self.plot.color) if name]

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        limit = MAX_RESAMPLES if self.method in ("bootstrap", "mcmc") else MAX_DRAWS
        if self.draws > limit:
            raise ValueError(f"N x replicates is {self.draws:,}; the limit is {limit:,}.")
        return self


class Forcing(Section):
    """The column of times at which the data's other columns hold."""

    time: Text
    interpolation: Annotated[str, one_of("linear", "step")] = "linear"

    @classmethod
    def long_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"time": given}


class Normalization(Section):
    """Conditions that pick out the control rows for 0% and 100%."""

    zero: Text
    hundred: Text
    by: Texts = []


class Alternative(Section):
    """A rival model. What it leaves out is as in the main one."""

    model: Lines | None = None
    parameters: Parameters = {}
    shared: Texts | None = None

    @classmethod
    def long_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"model": given}


class DataAnalysisSpec(Spec):
    """What the methods that may fit a model to data have in common."""

    group: Texts
    shared: Texts
    loss: Annotated[str, one_of("squared", *ROBUST_LOSSES)]
    cluster: Text | None
    time: Text | None
    forcing: Forcing | None
    # A formula or, with several responses, one for each.
    weights: PerResponse
    sigma: PerResponse
    normalize: Normalization | None
    ecx: Annotated[list[Annotated[Number, Field(gt=0, lt=100)]], BeforeValidator(to_list)]
    absolute_response: Number | None

    def formulas(self) -> dict[str, str]:
        own = {"weights": self.weights, "sigma": self.sigma}
        if self.normalize:
            own |= {
                "normalize.zero": self.normalize.zero,
                "normalize.hundred": self.normalize.hundred,
            }
        return super().formulas() | {
            key: text for key, text in own.items() if isinstance(text, str)
        }

    def column_names(self) -> list[str]:
        return [*super().column_names(), *self.group, *filter(None, (self.cluster, self.time))]

    @model_validator(mode="after")
    def _check_errors(self) -> Self:
        if self.weights and self.sigma:
            raise ValueError("give weights (relative) or sigma (known errors), not both.")
        if self.shared and not self.group:
            raise ValueError("shared needs group, the column that tells the curves apart.")
        return self


class FitSpec(DataAnalysisSpec):
    interval: Annotated[str, one_of("auto", "wald", "profile")]
    polish: bool
    rounds: Annotated[Whole, Field(ge=0, le=50)]
    search_error: Annotated[str, one_of("dimension", "sqrt")]
    reference: Text | None
    compare: Annotated[dict[Text, Alternative], BeforeValidator(_named_by_themselves)]
    unknowns: Annotated[dict[Text, Readings], BeforeValidator(_named_by_themselves)]

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.reference and not self.group:
            raise ValueError("reference needs group, the column that tells the curves apart.")
        needs_polish = {
            "shared": self.shared,
            "compare": self.compare,
            "a robust loss": self.loss != "squared",
            "interval: profile": self.interval == "profile",
        }
        for key in (key for key, asked in needs_polish.items() if asked and not self.polish):
            raise ValueError(f"{key} needs the exact minimum, so it needs polish: true.")
        if self.cluster and self.interval == "profile":
            raise ValueError("a profile interval cannot allow for cluster. Use interval: auto.")
        return self


class BootstrapSpec(DataAnalysisSpec):
    N: Count
    statistics: Statistics
    interval: Annotated[str, one_of("auto", *BOOTSTRAP_INTERVALS, "calibrated")]
    scheme: Annotated[str, one_of("auto", *BOOTSTRAP_SCHEMES)]
    block_length: AutoCount
    detrend: Annotated[
        str, one_of("auto", "none", "linear", "quadratic", "cubic"), BeforeValidator(_to_trend)
    ]
    strata: Texts
    paired: Annotated[bool | None, AUTO_IS_NONE]
    distribution: Text | None
    check_coverage: Annotated[Whole, Field(ge=0, le=100_000)]
    search_N: AutoCount

    def formulas(self) -> dict[str, str]:
        return super().formulas() | {f"statistics.{k}": v for k, v in self.statistics.items()}

    def column_names(self) -> list[str]:
        return [*super().column_names(), *self.strata]

    @classmethod
    def long_form(cls, given: Any) -> Any:
        """Inline columns of unequal length can only be separate samples."""
        columns = (
            given.get("data", {}).get("columns") if isinstance(given.get("data"), dict) else None
        )
        lengths = (
            {len(to_list(each)) for each in columns.values()} if isinstance(columns, dict) else ()
        )
        return (
            given | {"paired": False}
            if len(lengths) > 1 and given.get("paired") == "auto"
            else given
        )

    @model_validator(mode="after")
    def _check_resamples(self) -> Self:
        if self.draws < 20:
            raise ValueError(
                f"N: {self.draws} resamples are too few for an interval. Use 1000 or more."
            )
        return self


class McmcSpec(DataAnalysisSpec):
    N: Annotated[Count, Field(ge=32)]
    likelihood: Annotated[str, one_of("normal", "student_t", "poisson", "binomial")]
    df: Positive
    trials: Text | None
    search_N: AutoCount

    def formulas(self) -> dict[str, str]:
        return super().formulas() | ({"trials": self.trials} if self.trials else {})


class Goal(Section):
    """Find the value of a parameter at which a statistic equals a target."""

    parameter: Text
    statistic: Text | None = None
    target: Number
    range: tuple[Number, Number]


class SimulateSpec(Spec):
    N: Count
    statistics: Statistics
    interval: Annotated[str, one_of("auto", "exact", "wald")]
    draws_from: Text | None
    # The number of outer draws; 0 pools them with the other inputs.
    nested: Annotated[Annotated[Whole, Field(ge=0, le=10**5)], BeforeValidator(_to_outer_draws)]
    sampler: Annotated[str, one_of("auto", "random", "lhs", "sobol", "importance")]
    precision: Level | None
    max_N: Count
    correlations: Annotated[
        list[tuple[Text, Text, Annotated[Number, Field(ge=-1, le=1)]]], BeforeValidator(_to_triples)
    ]
    sensitivity: Texts
    scenarios: Annotated[dict[Text, Parameters], EMPTY_IS_MAPPING, Field(max_length=100)]
    solve: Goal | None
    time: Annotated[Any, BeforeValidator(_to_span)]
    forcing: Forcing | None
    solver: Annotated[str, one_of("auto", "euler")]
    dt: Positive | None
    rtol: Annotated[Number, Field(ge=1e-12, le=1e-2)]

    def formulas(self) -> dict[str, str]:
        return super().formulas() | {f"statistics.{k}": v for k, v in self.statistics.items()}

    def column_names(self) -> list[str]:
        fitted = [each.column for each in self.parameters.values() if each.column]
        return [*fitted, *([self.forcing.time] if self.forcing else [])]

    @model_validator(mode="after")
    def _check_solver(self) -> Self:
        if self.solver == "euler" and self.dt is None:
            raise ValueError("solver: euler needs dt, the length of a step.")
        if self.nested and not self.draws_from:
            raise ValueError("nested needs draws_from, which supplies the outer draws.")
        if self.nested and (self.precision or self.solve or self.sampler == "importance"):
            raise ValueError(
                "nested cannot be combined with precision, solve or importance sampling."
            )
        return self


SPECS: dict[str, type[Spec]] = {
    "fit": FitSpec,
    "bootstrap": BootstrapSpec,
    "simulate": SimulateSpec,
    "mcmc": McmcSpec,
}
