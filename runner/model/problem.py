"""From a validated experiment to its data and its bound model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from runner.config.keys.analysis import SPREAD_NAME
from runner.config.keys.experiment import Spec
from runner.config.keys.parameters import Parameter
from runner.data.attachment import Attachment
from runner.data.load import Loaded, load
from runner.data.table import Table
from runner.errors import InputError, located
from runner.formula.calls import with_user_reducers
from runner.formula.parse import parse
from runner.formula.tree import Node
from runner.formula.user import UserFunction
from runner.model.equations import Equations
from runner.model.lines import parse_lines
from runner.model.rows import filtered
from runner.results.upstream import Supplied

SpecType = TypeVar("SpecType", bound=Spec, covariant=True)


@dataclass(frozen=True)
class Problem(Generic[SpecType]):
    spec: SpecType
    equations: Equations
    loaded: Loaded | None
    supplied: Supplied | None = None

    @property
    def table(self) -> Table:
        assert self.equations.scope.table is not None
        return self.equations.scope.table

    def inputs_to_keep(self) -> dict[str, Attachment]:
        kept = {"draws_from": self.supplied.attachment} if self.supplied else {}
        return kept | (self.loaded.to_keep() if self.loaded else {})

    def statistics(self, formulas: Mapping[str, str]) -> dict[str, Node]:
        """A statistic may use the ones above it."""
        bound: dict[str, Node] = {}
        scope = self.equations.scope
        for name, text in formulas.items():
            earlier = {
                key: node
                for key, node in bound.items()
                if key not in scope.meanings and not scope.is_data(key)
            }
            with located(f"statistics.{name}"):
                bound[name] = with_user_reducers(scope.bind(parse(text), earlier))
        return bound


def _column_candidates(spec: Spec) -> set[str]:
    equations = parse_lines(spec.model)
    names = {name for line in equations for name in line.left.names | line.right.names}
    for key, text in spec.formulas().items():
        with located(key):
            names |= parse(text).names
    return (names - spec.parameters.keys()) | {name.strip("`") for name in spec.column_names()}


def equations_of(
    spec: Spec,
    table: Table | None,
    functions: Mapping[str, UserFunction],
    supplied: Supplied | None,
) -> Equations:
    lines, parameters = list(spec.model), dict(spec.parameters)
    if getattr(spec, "random", None):
        parameters = {n: each for n, each in parameters.items() if not SPREAD_NAME.fullmatch(n)}
    if supplied and supplied.subjects:
        own = {*parameters, *(line.left.value for line in parse_lines(lines))}
        drawn = {name: line for name, line in supplied.subjects.items() if name not in own}
        lines += drawn.values()
        used = {name for line in parse_lines(drawn.values()) for name in line.right.names}
        normal = Parameter.model_validate({"dist": "normal", "mean": 0.0, "sd": 1.0})
        parameters |= dict.fromkeys(sorted(used - supplied.columns.keys()), normal)
    columns = supplied.columns if supplied else ()
    return Equations(
        lines, parameters, table, functions, columns, is_fitted=spec.method != "simulate"
    )


def build_problem(
    spec: Spec, functions: Mapping[str, Callable[..., Any]], supplied: Supplied | None = None
) -> Problem[Spec]:
    wrapped = {name: UserFunction(name, function) for name, function in functions.items()}
    table, loaded = None, None
    if spec.data is not None:
        ragged = getattr(spec, "paired", None) is False and not spec.model
        loaded = load(spec.data, _column_candidates(spec), ragged)
        table = filtered(loaded.table, wrapped)
    elif spec.method != "simulate":
        raise InputError(f"data: method {spec.method} needs data. Give a file's path.")
    equations = equations_of(spec, table, wrapped, supplied)
    return Problem(spec, equations, loaded, supplied)
