"""Turn formulas into a C function that the ODE driver can call."""

import ctypes
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from runner.dynamics.machine_code import OPERATIONS, Modes, compiled_model, source_of
from runner.dynamics.steps import LANES
from runner.execution.interrupts import interruptibly
from runner.formula.program import Program
from runner.formula.tree import walk

Callback = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_int64, ctypes.c_int64)


@lru_cache(maxsize=64)
def _compiled(source: str) -> Any:
    engine, address = interruptibly(partial(compiled_model, source))
    callback = Callback(address)
    callback.owner = engine  # type: ignore[attr-defined]
    return callback


class Callbacks:
    """Compiled where possible. A user's Python function is called back, a few draws at a time."""

    def __init__(self, modes: Modes, rows: Mapping[str, int]) -> None:
        self.modes, self.rows = modes, rows
        formulas = [formula for mode in modes for formula in mode.values()]
        is_compilable = all(node.op in OPERATIONS for node in walk(*formulas) if node.args)
        self.source = source_of(modes, rows) if is_compilable else ""

    def function(self, errors: list[BaseException]) -> Any:
        """An exception cannot pass through compiled code, so it is left in `errors`."""
        if self.source:
            return _compiled(self.source)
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
