"""From a validated experiment to its data and its bound model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from runner.data.load import load
from runner.data.table import Table
from runner.errors import InputError
from runner.formula.calls import with_user_reducers
from runner.formula.functions import UserFunction
from runner.formula.parse import parse
from runner.formula.tree import Node
from runner.model.model import Model, parse_lines
from runner.model.rows import filtered
from runner.model.scope import located
from runner.record import Attachment
from runner.spec.experiment import Spec

SpecType = TypeVar("SpecType", bound=Spec, covariant=True)


@dataclass(frozen=True)
class Problem(Generic[SpecType]):
    spec: SpecType
    model: Model
    inputs: dict[str, Attachment]

    @property
    def table(self) -> Table:
        assert self.model.scope.table is not None
        return self.model.scope.table

    def statistics(self, formulas: Mapping[str, str]) -> dict[str, Node]:
        """A statistic may use the ones above it."""
        bound: dict[str, Node] = {}
        scope = self.model.scope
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


def build_problem(spec: SpecType, functions: Mapping[str, Callable[..., Any]]) -> Problem[SpecType]:
    wrapped = {name: UserFunction(name, function) for name, function in functions.items()}
    if spec.data is None:
        if spec.method != "simulate":
            raise InputError(f"data: method {spec.method} needs data. Give a file's path.")
        return Problem(spec, Model(spec.model, spec.parameters, None, wrapped), {})
    loaded = load(
        spec.data,
        _column_candidates(spec),
        ragged=getattr(spec, "paired", None) is False and not spec.model,
    )
    model = Model(spec.model, spec.parameters, filtered(loaded.table, wrapped), wrapped)
    return Problem(spec, model, loaded.inputs)
