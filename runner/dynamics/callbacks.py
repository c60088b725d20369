"""Turn formulas into a C function that the ODE driver can call.

The source is built from row numbers and the operations below; no text of the user's is in it.
"""

import ctypes
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numba
import numpy as np

from runner.dynamics.steps import LANES
from runner.execution.interrupts import interruptibly
from runner.formula.functions import FUNCTIONS
from runner.formula.program import Program
from runner.formula.tree import Node, walk

# For each thing that the driver may ask for: the formulas, by the row that each is written to.
Modes = Sequence[Mapping[int, Node]]
Callback = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_int64, ctypes.c_int64)

_SIGNS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
# Scalar spellings. Any other NumPy ufunc is called by its own name.
_SPELLINGS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "power": "{0} ** {1}",
    "where": "({1} if {0} != 0 else {2}) + 0.0 * {0}",
    "clip": "np.minimum(np.maximum({0}, {1}), {2})",
    "erf": "math.erf({0})",
    "erfc": "math.erfc({0})",
    "logical_not": "1.0 - abs(np.sign({0}))",
    "logical_and": "0.0 if {0} == 0 or {1} == 0 else abs(np.sign({0} * {1}))",
    "logical_or": "1.0 if abs({0}) > 0 or abs({1}) > 0 else {0} + {1}",
    "_or_zero": "{0} if {0} == {0} else 0.0",
    "_sooner": "{1} if 0 <= {1} < {0} else {0}",
    **{
        name: f"1.0 if {{0}} {sign} {{1}} else 0.0 if {{0}} == {{0}} and {{1}} == {{1}} else nan"
        for name, sign in _SIGNS.items()
    },
}
_compiling = Lock()


def _spelling(node: Node) -> str | None:
    if node.op == "power" and node.args[1].op == "number":
        return f"{{0}} ** {node.args[1].value:.0f}"  # hoisting leaves only whole numbers
    compute = FUNCTIONS[node.op].compute if node.op in FUNCTIONS else None
    if node.op not in _SPELLINGS and isinstance(compute, np.ufunc):
        return f"np.{compute.__name__}({', '.join(f'{{{n}}}' for n in range(len(node.args)))})"
    return _SPELLINGS.get(node.op)


def _source(modes: Modes, rows: Mapping[str, int]) -> str:
    lines = ["def model(work, lanes, mode):"]
    for mode, formulas in enumerate(modes):
        lines += [f" if mode == {mode}:", "  for lane in range(lanes):"]
        names: dict[Node, str] = {}
        for node in walk(*formulas.values()):
            if node.op == "name":
                value = f"work[{rows[node.value] * LANES} + lane]"
            elif node.op == "number":
                value = repr(node.value)
            else:
                value = str(_spelling(node)).format(*(names[arg] for arg in node.args))
            names[node] = f"v{len(names)}"
            lines.append(f"   {names[node]} = {value}")
        lines += [
            f"   work[{row * LANES} + lane] = {names[node]}" for row, node in formulas.items()
        ]
    return "\n".join(lines)


@lru_cache(maxsize=64)
def _compile(source: str) -> Any:
    namespace: dict[str, Any] = {"np": np, "math": math, "nan": math.nan}
    exec(source, namespace)
    signature = numba.void(numba.types.CPointer(numba.float64), numba.int64, numba.int64)
    function = interruptibly(
        lambda: numba.cfunc(signature, error_model="numpy")(namespace["model"])
    )
    callback = Callback(function.address)
    callback.owner = function  # type: ignore[attr-defined]
    return callback


class Callbacks:
    """Compiled where possible. A user's Python function is called back, a few draws at a time."""

    def __init__(self, modes: Modes, rows: Mapping[str, int]) -> None:
        self.modes, self.rows = modes, rows
        formulas = [formula for mode in modes for formula in mode.values()]
        self.compilable = all(_spelling(node) for node in walk(*formulas) if node.args)
        self.source = _source(modes, rows) if self.compilable else ""

    def function(self, errors: list[BaseException]) -> Any:
        """An exception cannot pass through compiled code, so it is left in `errors`."""
        if self.compilable:
            with _compiling:
                return _compile(self.source)
        programs = [Program(list(mode.values())) for mode in self.modes]
        height = 1 + max(*self.rows.values(), *(row for mode in self.modes for row in mode))

        def interpret(address: int, lanes: int, mode: int) -> None:
            memory = (ctypes.c_double * (height * LANES)).from_address(address)
            work = np.ctypeslib.as_array(memory).reshape(height, LANES)[:, :lanes]
            results = [np.nan] * len(self.modes[mode])
            try:
                if not errors:
                    results = programs[mode]({name: work[row] for name, row in self.rows.items()})
            except BaseException as error:
                errors.append(error)
            for row, values in zip(self.modes[mode], results, strict=True):
                work[row] = values

        return Callback(interpret)
