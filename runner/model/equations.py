"""Sort a model's lines into what is fitted, what is defined and what is an ODE."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter

from runner.config.keys.parameters import Parameter
from runner.data.table import Table
from runner.dynamics.system import TIME
from runner.errors import InputError, located, suggestion
from runner.formula.parse import Equation, parse
from runner.formula.tree import Node, number, substitute, variable, walk
from runner.formula.user import UserFunction
from runner.model.drawn import drawn_formula
from runner.model.labelled import ByLabel, label_settings, one_for_each_label
from runner.model.library import LIBRARY, MAX_DEGREE, Curve, polynomial
from runner.model.lines import (
    RESULT,
    one_result,
    parse_lines,
    present_value,
    state_of,
    stepped_state_of,
)
from runner.model.scope import Scope

MAX_TERMS = 20_000
# The model's value, in sigma and weights.
FITTED = variable("`fitted`")
_DRAWN = "`drawn`"


@dataclass(frozen=True)
class Response:
    observed: Node
    predicted: Node
    label: str


@dataclass
class Ode:
    rates: dict[str, Node] = field(default_factory=dict)
    initial: dict[str, Node] = field(default_factory=dict)
    start: float = 0.0
    is_recurrence: bool = False


@dataclass(frozen=True)
class LibraryUse:
    curve: Curve
    argument: Node
    # What each of the curve's parameters stands for in this model.
    parameters: dict[str, Node]


class Equations:
    def __init__(
        self,
        lines: Iterable[str],
        parameters: Mapping[str, Parameter],
        table: Table | None,
        functions: Mapping[str, UserFunction],
        supplied: Collection[str] = (),
        *,
        is_fitted: bool = False,
    ) -> None:
        """`supplied` names stand for another analysis's draws, unless defined here."""
        self.scope = Scope(table, functions, supplied)
        self.scope.fallbacks = {"fitted": FITTED} if is_fitted else {"t": TIME}
        self.by_label: dict[str, ByLabel] = {}
        self.parameters = dict(parameters)
        self.responses: list[Response] = []
        self.definitions: dict[str, Node] = {}
        self.ode = Ode()
        # The inputs that are formulas of a normal score.
        self.drawn: list[str] = []
        self.library_uses: list[LibraryUse] = []
        for name, parameter in parameters.items():
            with located(f"parameters.{name}"):
                if table is not None and name in table.columns:
                    raise InputError(f"{table.source} has a column of this name. Rename one.")
                if parameter.by and not is_fitted:
                    raise InputError("by is for a model that is fitted to data.")
                if is_fitted and (parameter.every or parameter.formulas):
                    raise InputError("every, and formulas as arguments, are for a simulation.")
                if parameter.by:
                    self._claim_by_label(name, parameter, parameters)
                elif parameter.every or parameter.formulas:
                    self.drawn.append(name)
                else:
                    fixed = parameter.value
                    self._claim(name, variable(name) if fixed is None else number(fixed))
        self.scope.macros = {name: partial(self._library_call, name) for name in LIBRARY}
        self.scope.macros |= {RESULT: one_result, _DRAWN: self._drawn_input}
        with located("model"):
            self._bind(parse_lines(lines, self.scope))
        if is_fitted and self.scope.random_calls:
            raise InputError(
                "model: a function that asks for rng can only be used in a simulation."
            )
        self.parameters = one_for_each_label(self.parameters, self.by_label)

    @property
    def unknowns(self) -> list[str]:
        """The parameters that are not fixed and that some formula mentions."""
        used = self._used
        return [n for n, each in self.parameters.items() if each.value is None and n in used]

    @property
    def unused(self) -> list[str]:
        used = self._used
        return [name for name in self.parameters if name not in used]

    @property
    def _used(self) -> set[str]:
        whole = (each for name, each in self.by_label.items() if name in self.scope.used)
        return self.scope.used.union(*(each.names for each in whole))

    def members(self, meaning: Node) -> list[str]:
        """The names that a parameter is fitted under: its own, or one for each label."""
        for each in self.by_label.values():
            if each.formula is meaning:
                return [name for name in each.names if name in meaning.names]
        return [meaning.value] if meaning.op == "name" else []

    def for_each_label(self, name: str, formula: Node) -> dict[str, dict[str, Node]]:
        return label_settings(name, formula, self.by_label.values())

    @property
    def library(self) -> LibraryUse | None:
        """The library curve, if there is exactly one."""
        return self.library_uses[0] if len(self.library_uses) == 1 else None

    @property
    def whole_curve(self) -> LibraryUse | None:
        """The library curve, if it is all that is fitted. A part has no plateaus or ECx."""
        use = self.library
        if use is None or len(self.responses) != 1:
            return None
        curve = self.library_formula(use, use.curve.formula)
        return use if self.responses[0].predicted is curve or self.transformed_column else None

    @property
    def transformed_column(self) -> str | None:
        """The y of log(y) = log(hill(x)), whose own scale is the curve's."""
        use = self.library
        if use is None or len(self.responses) != 1:
            return None
        (response,), curve = self.responses, self.library_formula(use, use.curve.formula)
        for column in sorted(response.observed.names) if response.observed.args else ():
            if substitute(response.observed, {column: curve}) is response.predicted:
                return column
        return None

    def _claim_by_label(
        self, name: str, parameter: Parameter, given: Mapping[str, Parameter]
    ) -> None:
        labelled = self.by_label[name] = ByLabel.of(name, parameter, self.scope, given)
        self._claim(name, labelled.formula)
        for member, meaning in zip(labelled.names, labelled.meanings, strict=True):
            if member not in given:
                self._claim(member, meaning)

    def _line_of_input(self, name: str) -> Equation:
        """It is bound among the definitions, as each may use the other."""
        with located(f"parameters.{name}"):
            arguments = map(parse, self.parameters[name].formulas.values())
            call = Node("call", (number(self.drawn.index(name)), *arguments), _DRAWN)
        return Equation(variable(name), call, name)

    def _drawn_input(self, call: Node) -> Node:
        name = self.drawn[int(call.args[0].value)]
        parameter = self.parameters[name]
        arguments = dict(zip(parameter.formulas, call.args[1:], strict=True))
        return drawn_formula(name, parameter, arguments, self.scope.table)

    def _claim(self, name: str, meaning: Node) -> None:
        if name == "sse":
            raise InputError("the name 'sse' is reserved for the sum of squares.")
        if name in self.scope.meanings:
            raise InputError(f"'{name}' has two meanings; it is a parameter or is defined already.")
        self.scope.meanings[name] = meaning

    def _bind(self, equations: list[Equation]) -> None:
        rates = [(state, line) for line in equations if (state := state_of(line.left))]
        steps = [(state, line) for line in equations if (state := stepped_state_of(line.left))]
        if rates and steps:
            raise InputError("it can have ODEs or recurrences, but not both.")
        self.ode.is_recurrence, rates = bool(steps), rates or steps
        for state, _ in steps:
            self.scope.macros[state] = partial(present_value, state)
        for state, _ in rates:
            self._claim(state, variable(state))
        if rates:
            self._claim("t", TIME)
        changing = {line for _, line in rates}
        others = [line for line in equations if line not in changing]
        states = [state for state, _ in rates]
        initial = [line for line in others if line.left.op == "call" and line.left.value in states]
        others = [line for line in others if line not in initial]
        fitted = self._fitted_lines(others, equations)
        for line in fitted:
            self._declare_library_parameters(line, others)
        self._bind_definitions([line for line in others if line not in fitted], others)
        for line in fitted:
            observed = self.scope.bind(line.left)
            if not observed.names or not all(map(self.scope.is_data, observed.names)):
                raise InputError(
                    f"in '{line.text}', the left side must be a new name, a data column, "
                    "or a function of a column."
                )
            label = line.text.partition("=")[0].strip().replace("`", "")
            self.responses.append(Response(observed, self._bound(line.right), label))
        self.ode.rates = {state: self._bound(line.right) for state, line in rates}
        self._bind_initial_values(initial)

    def _bound(self, parsed: Node) -> Node:
        bound = self.scope.bind(parsed)
        if sum(1 for _ in walk(bound)) > MAX_TERMS:
            raise InputError(f"a formula has more than {MAX_TERMS:,} terms, which is the limit.")
        return bound

    def _fitted_lines(self, lines: list[Equation], everything: list[Equation]) -> list[Equation]:
        table = self.scope.table
        columns = table.columns if table is not None else []
        exact = [line for line in lines if line.left.op != "name" or line.left.value in columns]
        if exact or table is None:
            return exact
        mentioned = frozenset().union(*(line.right.names for line in everything))
        return [
            line
            for line in lines
            if line.left.value not in mentioned and table.find(line.left.value)
        ]

    def _bind_definitions(self, lines: list[Equation], others: list[Equation]) -> None:
        for line in lines:
            self._declare_library_parameters(line, others)
        defined = [line.left.value for line in lines]
        lines = [*lines, *map(self._line_of_input, self.drawn)]
        for line in lines:
            self._claim(line.left.value, line.left)
        by_name = {line.left.value: line for line in lines}
        needs = {
            name: sorted((line.right.names | self._library_names(line)) & by_name.keys())
            for name, line in by_name.items()
        }
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise InputError(
                f"the definitions go in a circle: {' -> '.join(error.args[1])}."
            ) from None
        for name in order:
            with located(f"parameters.{name}" if name in self.drawn else "model"):
                self.scope.meanings[name] = self._bound(by_name[name].right)
        self.definitions = {name: self.scope.meanings[name] for name in defined}

    def _bind_initial_values(self, lines: list[Equation]) -> None:
        times = set()
        for line in lines:
            time = self.scope.bind(line.left.args[0]) if len(line.left.args) == 1 else TIME
            value = self._bound(line.right)
            if time.op != "number" or value.names & {TIME.value, *self.ode.rates}:
                raise InputError(f"write '{line.text}' like X(0) = X0, with a number for the time.")
            if line.left.value in self.ode.initial:
                raise InputError(f"{line.left.value} has two initial values.")
            times.add(time.value)
            self.ode.initial[line.left.value] = value
        if unstarted := self.ode.rates.keys() - self.ode.initial.keys():
            state = min(unstarted)
            raise InputError(f"{state} has no initial value. Add a line such as {state}(0) = 0.")
        if len(times) > 1:
            raise InputError("all the initial values must be given at the same time.")
        self.ode.start = times.pop() if times else 0.0

    def _library_curve(self, call: Node) -> Curve:
        name = call.value.lower()
        positional = [arg for arg in call.args if arg.op != "keyword"]
        if name == "polynomial":
            degree = self.scope.bind(positional[1]).value if len(positional) == 2 else 0
            if degree not in range(1, MAX_DEGREE + 1):
                raise InputError(f"write polynomial(x, degree), up to {MAX_DEGREE}.")
            return polynomial(int(degree))
        if len(positional) != 1:
            raise InputError(
                f"{name}() takes one column, as in y = {name}(x). To fix one of its "
                "parameters, give it a number under parameters."
            )
        return LIBRARY[name]

    def _library_names(self, line: Equation) -> set[str]:
        return set(self._library_parameters(line))

    def _library_parameters(self, line: Equation) -> dict[str, Parameter]:
        brought: dict[str, Parameter] = {}
        for call in walk(line.right):
            name = call.value.lower() if call.op == "call" else None
            if name in LIBRARY and call.value not in self.scope.functions:
                curve = self._library_curve(call)
                given = {arg.value for arg in call.args if arg.op == "keyword"}
                if foreign := given - curve.ranges.keys():
                    key = min(foreign)
                    hint = suggestion(key, curve.ranges, "parameters")
                    raise InputError(f"{name}() has no parameter '{key}'. {hint}")
                brought |= {
                    key: _library_default(curve, key) for key in curve.ranges if key not in given
                }
        return brought

    def _declare_library_parameters(self, line: Equation, lines: list[Equation]) -> None:
        defined = {other.left.value for other in lines if other.left.op == "name"}
        for name, default in self._library_parameters(line).items():
            given = self.parameters.pop(name, None)
            if given is None and (name in defined or name in self.scope.supplied):
                continue
            if given is None:
                self._claim(name, variable(name))
            elif not given.scale and default.scale and given.value is None:
                given = _on_log_scale(given)
            self.parameters[name] = given or default

    def _library_call(self, name: str, call: Node) -> Node:
        curve = self._library_curve(call)
        given = {arg.value: arg.args[0] for arg in call.args if arg.op == "keyword"}
        parameters = {key: given.get(key) or self.scope.meaning(key) for key in curve.ranges}
        use = LibraryUse(curve, call.args[0], parameters)
        for other in self.library_uses:
            self._check_apart(other, use, given)
        if use not in self.library_uses:
            self.library_uses.append(use)
        return self.library_formula(use, curve.formula)

    @staticmethod
    def _check_apart(first: LibraryUse, second: LibraryUse, given: Collection[str]) -> None:
        """Two curves of one x with the same parameters are one curve, which nobody means."""
        common = [
            key
            for key, node in second.parameters.items()
            if key not in given and node.names and node is first.parameters.get(key)
        ]
        is_same_place = not second.curve.landmark or second.curve.landmark in common
        if common and is_same_place and first.argument is second.argument and first != second:
            raise InputError(
                f"the names of the two curves' parameters collide ({', '.join(common)}). Give one "
                f"curve its own, as in {common[-1]}={common[-1]}_2, and add those to parameters."
            )

    def library_formula(self, use: LibraryUse, text: str, **names: Node) -> Node:
        return self.scope.bind(parse(text), {"x": use.argument, **use.parameters, **names})


def _library_default(curve: Curve, name: str) -> Parameter:
    if name in curve.shares:
        return Parameter(min=0, max=1)
    return Parameter(scale="log" if name in curve.positive else None)


def _on_log_scale(given: Parameter) -> Parameter:
    lowest = min(given.range[0] if given.range else 1, 1 if given.start is None else given.start)
    return given.model_copy(update={"scale": "log"}) if min(lowest, given.max) > 0 else given
