"""The keys that every experiment has."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runner.config.keys.data import DataSpec
from runner.config.keys.parameters import Parameter
from runner.config.keys.values import (
    AUTO_IS_NONE,
    EMPTY_IS_MAPPING,
    MAX_DRAWS,
    Count,
    Level,
    Number,
    Positive,
    Section,
    Text,
    Whole,
    one_of,
    to_list,
)

MAX_PARAMETERS = 200
MAX_LINES = 500
MAX_RESAMPLES = 10**7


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


def named_by_themselves(given: Any) -> Any:
    return given if isinstance(given, dict) else {str(each): each for each in to_list(given)}


def _to_statistics(given: Any) -> Any:
    if not isinstance(given, dict):
        return named_by_themselves(given)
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


def _to_formats(given: Any) -> Any:
    word = str(given).lower()
    return [] if word in ("none", "false") else ["png"] if word == "true" else to_list(given)


def _folder_name(name: str) -> str:
    if re.search(r'[<>:"/\\|?*\x00-\x1f]', name) or not name.strip(". ") or len(name) > 100:
        raise ValueError(
            'it names a folder, so it needs 1 to 100 characters, none of < > : " / \\ | ? *.'
        )
    if re.fullmatch(r"(?i)\s*(con|prn|aux|nul|com[1-9]|lpt[1-9])\s*(\..*)?", name):
        raise ValueError(f"Windows cannot hold a folder named '{name}'. Choose another.")
    return name.strip().rstrip(". ")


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
    log_y: bool = False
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


class EventSpec(Section):
    """Amounts added to states, or values that they are set to, at some times."""

    at: Text | None = None
    every: Text | None = None
    until: Text | None = None
    # The rows of the data that record it.
    where: Text | None = None
    add: dict[Text, Text] = {}
    set: dict[Text, Text] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.add or self.set) or self.add.keys() & self.set.keys():
            raise ValueError("it needs add or set for each state, as in add: {Gut: 100}.")
        if (self.until and not self.every) or (self.every and self.where):
            raise ValueError("until needs every, and every cannot repeat rows that where picks.")
        return self

    @property
    def formulas(self) -> list[str]:
        texts = (
            self.at,
            self.every,
            self.until,
            self.where,
            *self.add.values(),
            *self.set.values(),
        )
        return [text for text in texts if text]


class Spec(Section):
    method: str
    name: Annotated[Text, AfterValidator(_folder_name)]
    question: Text | None
    data: DataSpec | None
    model: Lines
    parameters: Parameters
    events: Annotated[
        list[EventSpec],
        BeforeValidator(lambda given: [given] if isinstance(given, dict) else to_list(given)),
        Field(max_length=MAX_LINES),
    ]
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
        texts = (text for event in self.events for text in event.formulas)
        computed |= {f"events ({text})": text for text in texts}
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


class Resampling(Section):
    """Both are in the unit of time."""

    block: Positive
    within: Annotated[Number, Field(ge=0)] | None = None


class Forcing(Section):
    """The column of times at which the data's other columns hold."""

    time: Text
    interpolation: Annotated[str, one_of("linear", "step")] = "linear"
    resample: Resampling | None = None

    @classmethod
    def long_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"time": given}
