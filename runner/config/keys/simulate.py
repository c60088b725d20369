"""The keys of a simulation."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from runner.config.keys.experiment import Forcing, Parameters, Spec, Statistics
from runner.config.keys.values import (
    EMPTY_IS_MAPPING,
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


def _to_outer_draws(given: Any) -> Any:
    return {"true": 500, "yes": 500, "false": 0, "no": 0}.get(str(given).lower(), given)


def _in_full(base: dict[str, Any], changes: Any) -> Any:
    if not isinstance(changes, dict):
        return changes
    full: dict[str, Any] = {}
    for key, value in changes.items():
        name, _, argument = str(key).rpartition(".")
        if isinstance(base.get(name), dict):
            key, value = name, {argument: value}
        known = full.get(key, base.get(key))
        is_partial = (
            isinstance(value, dict)
            and isinstance(known, dict)
            and not {"dist", "range"} & set(value)
        )
        full[key] = known | value if is_partial else value
    return full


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
    # The inputs that join the outer level.
    uncertain: Texts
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

    @classmethod
    def long_form(cls, given: Any) -> Any:
        """A scenario may change just one argument of a distribution, such as `u.median`."""
        base, scenarios = given.get("parameters"), given.get("scenarios")
        if not (isinstance(base, dict) and isinstance(scenarios, dict)):
            return given
        return given | {
            "scenarios": {label: _in_full(base, each) for label, each in scenarios.items()}
        }

    def formulas(self) -> dict[str, str]:
        arguments = {
            f"parameters.{name}.{key}": text
            for name, parameter in self.parameters.items()
            for key, text in parameter.formulas.items()
        }
        statistics = {f"statistics.{k}": v for k, v in self.statistics.items()}
        return super().formulas() | arguments | statistics

    def column_names(self) -> list[str]:
        fitted = [each.column for each in self.parameters.values() if each.column]
        return [*fitted, *([self.forcing.time] if self.forcing else [])]

    @model_validator(mode="after")
    def _check_solver(self) -> Self:
        if self.solver == "euler" and self.dt is None:
            raise ValueError("solver: euler needs dt, the length of a step.")
        if self.nested and not (self.draws_from or self.uncertain):
            raise ValueError("nested needs draws_from or uncertain, for the outer draws.")
        if self.nested and (self.precision or self.solve or self.sampler == "importance"):
            raise ValueError(
                "nested cannot be combined with precision, solve or importance sampling."
            )
        return self
