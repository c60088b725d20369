"""Curves with shared parameters, written out as one curve with a parameter for each group."""

from dataclasses import replace

import numpy as np

from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.tree import ZERO, Node, apply, substitute, variable
from runner.model.layout import Coordinates
from runner.model.quantities import Quantity
from runner.optimize.curves import Curves
from runner.optimize.fit import Fit, Fitting
from runner.optimize.separable import SeparableModel

MAX_PARAMETERS = 60
_GROUP = variable("`group`")


class JointForm:
    def __init__(self, fitting: Fitting) -> None:
        data, own = fitting.data, fitting.form.coordinates
        groups = np.flatnonzero(data.sizes).tolist()
        self.names = {
            group: [
                name if index in fitting.shared else f"`{name} {group}`"
                for index, name in enumerate(own.names)
            ]
            for group in groups
        }
        sources = {name: index for names in self.names.values() for index, name in enumerate(names)}
        if len(sources) > MAX_PARAMETERS:
            raise InputError(
                f"shared: the groups have {len(sources)} parameters in all; this method's limit "
                f"is {MAX_PARAMETERS}."
            )
        fields = (
            tuple(field[index] for index in sources.values())
            for field in (own.logged, own.lower, own.upper)
        )
        self.own, self.coordinates = own, Coordinates(tuple(sources), *fields)  # type: ignore[arg-type]
        # For each joint parameter: its place among one curve's.
        self.sources = list(sources.values())
        # For each group: the rows of a joint point that hold its parameters.
        self.layout = {
            group: np.array([list(sources).index(n) for n in names])
            for group, names in self.names.items()
        }

        def by_group(index: int) -> Node:
            terms = (
                apply("where", apply("equal", _GROUP, group), variable(self.names[group][index]), 0)
                for group in groups
            )
            return sum(terms, ZERO)

        chosen = {
            name: by_group(index)
            for index, name in enumerate(own.names)
            if index not in fitting.shared
        }
        form = SeparableModel(
            self.coordinates, substitute(fitting.form.predicted, chosen)
        ).projected()
        columns = data.columns | {_GROUP.value: data.group.astype(float)}
        self.curve = Curves(form, columns, data.y, data.root_weight).reshaped(
            lambda values: values[:, None]
        )

    def point(self, fit: Fit) -> Array:
        point = np.empty((len(self.coordinates), 1))
        for group, own in zip(fit.groups, fit.point.T, strict=True):
            point[self.layout[group], 0] = own
        return point

    def quantity(self, quantity: Quantity, group: int) -> Quantity:
        renamed = dict(zip(self.own.names, map(variable, self.names[group]), strict=True))
        return replace(
            quantity, coordinates=self.coordinates, formula=substitute(quantity.formula, renamed)
        )
