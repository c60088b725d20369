"""Compile formulas to a C function through LLVM, several lanes to an instruction.

Numba would take seconds over a large model's formulas. The code is built from row numbers and the
operations below; no text of the user's is in it.
"""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import llvmlite.binding as llvm

from runner.dynamics.steps import LANES
from runner.formula.functions import COMPARISONS
from runner.formula.tree import Node, walk

# For each thing that the driver may ask for: the formulas, by the row that each is written to.
Modes = Sequence[Mapping[int, Node]]

_WIDTH = 4
_VECTOR, _FLAGS = f"<{_WIDTH} x double>", f"<{_WIDTH} x i1>"
_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_TESTS = dict(zip(COMPARISONS, ("olt", "ole", "ogt", "oge", "oeq", "one"), strict=True))
_INTRINSICS = {"sqrt": "sqrt", "abs": "fabs", "floor": "floor", "ceil": "ceil", "round": "rint"}
_OF_THE_C_LIBRARY = {
    **{
        name: name
        for name in [
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "cbrt",
            "hypot",
            "erf",
            "erfc",
        ]
    },
    **{name: name for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
    "power": "pow",
}


def _constant(value: float) -> str:
    return "<" + ", ".join([f"double 0x{struct.pack('>d', value).hex()}"] * _WIDTH) + ">"


_ZERO, _ONE, _NAN = map(_constant, (0.0, 1.0, math.nan))


class _Code:
    """Each method adds instructions, and gives the name of their result."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()

    def add(self, instruction: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def of(self, operation: str, left: str, right: str) -> str:
        return self.add(f"{operation} {_VECTOR} {left}, {right}")

    def where(self, test: str, left: str, right: str, yes: str, no: str) -> str:
        flags = self.of(f"fcmp {test}", left, right)
        return self.add(f"select {_FLAGS} {flags}, {_VECTOR} {yes}, {_VECTOR} {no}")

    def unless_failed(self, result: str, *arguments: str) -> str:
        return self.where("uno", arguments[0], arguments[-1], _NAN, result)

    def extreme(self, test: str, left: str, right: str) -> str:
        return self.unless_failed(self.where(test, left, right, left, right), left, right)

    def intrinsic(self, name: str, x: str) -> str:
        function = f"{_VECTOR} @llvm.{name}.v{_WIDTH}f64"
        self.declarations.add(f"declare {function}({_VECTOR})")
        return self.add(f"call {function}({_VECTOR} {x})")

    def lane_by_lane(self, name: str, *arguments: str) -> str:
        self.declarations.add(f"declare double @{name}({', '.join(['double'] * len(arguments))})")
        result = "undef"
        for lane in range(_WIDTH):
            own = [self.add(f"extractelement {_VECTOR} {each}, i32 {lane}") for each in arguments]
            value = self.add(f"call double @{name}({', '.join(f'double {each}' for each in own)})")
            result = self.add(f"insertelement {_VECTOR} {result}, double {value}, i32 {lane}")
        return result

    def remainder(self, x: str, y: str) -> str:
        """With the sign of y, as NumPy's."""
        rest = self.lane_by_lane("fmod", x, y)
        return self.where("olt", self.of("fmul", rest, y), _ZERO, self.of("fadd", rest, y), rest)

    def both(self, x: str, y: str) -> str:
        known = self.unless_failed(_ONE, x, y)
        return self.where("oeq", x, _ZERO, _ZERO, self.where("oeq", y, _ZERO, _ZERO, known))

    def negation(self, x: str) -> str:
        return self.unless_failed(self.where("oeq", x, _ZERO, _ONE, _ZERO), x)

    def address(self, row: int) -> str:
        place = self.add(f"getelementptr double, double* %first, i64 {row * LANES}")
        return f"{_VECTOR}* {self.add(f'bitcast double* {place} to {_VECTOR}*')}, align 8"


# As in FUNCTIONS, a failed (NaN) argument gives a failed result.
_OTHERS: dict[str, Callable[..., str]] = {
    "negative": lambda c, x: c.add(f"fneg {_VECTOR} {x}"),
    "square": lambda c, x: c.of("fmul", x, x),
    "mod": _Code.remainder,
    "minimum": lambda c, x, y: c.extreme("olt", x, y),
    "maximum": lambda c, x, y: c.extreme("ogt", x, y),
    "clip": lambda c, x, low, high: c.extreme("olt", c.extreme("ogt", x, low), high),
    "sign": lambda c, x: c.where("ogt", x, _ZERO, _ONE, c.where("olt", x, _ZERO, _constant(-1), x)),
    "where": lambda c, test, x, y: c.unless_failed(c.where("one", test, _ZERO, x, y), test),
    "logical_not": _Code.negation,
    "logical_and": _Code.both,
    "logical_or": lambda c, x, y: c.negation(c.both(c.negation(x), c.negation(y))),
    "radians": lambda c, x: c.of("fmul", x, _constant(math.pi / 180)),
    "degrees": lambda c, x: c.of("fmul", x, _constant(180 / math.pi)),
    "expit": lambda c, x: c.of(
        "fdiv", _ONE, c.of("fadd", _ONE, c.lane_by_lane("exp", c.of("fsub", _ZERO, x)))
    ),
    "_or_zero": lambda c, x: c.where("uno", x, x, _ZERO, x),
    "_sooner": lambda c, x, y: c.where("oge", y, _ZERO, c.where("olt", y, x, y, x), x),
}
OPERATIONS = {*_ARITHMETIC, *_TESTS, *_INTRINSICS, *_OF_THE_C_LIBRARY, *_OTHERS}


def _operation(code: _Code, node: Node, arguments: list[str]) -> str:
    op, last = node.op, node.args[-1]
    if op == "power" and last.op == "number" and last.value in (-1, 3, 4):
        if last.value == -1:
            return code.of("fdiv", _ONE, arguments[0])
        return reduce(lambda x, y: code.of("fmul", x, y), arguments[:1] * int(last.value))
    if op in _ARITHMETIC:
        return code.of(_ARITHMETIC[op], *arguments)
    if op in _TESTS:
        return code.unless_failed(
            code.where(_TESTS[op], arguments[0], arguments[1], _ONE, _ZERO), *arguments
        )
    if op in _INTRINSICS:
        return code.intrinsic(_INTRINSICS[op], *arguments)
    if op in _OF_THE_C_LIBRARY:
        return code.lane_by_lane(_OF_THE_C_LIBRARY[op], *arguments)
    return _OTHERS[op](code, *arguments)


def _add_mode(code: _Code, formulas: Mapping[int, Node], rows: Mapping[str, int]) -> None:
    names, targets = dict[Node, str](), dict[Node, list[int]]()
    for row, node in formulas.items():
        targets.setdefault(node, []).append(row)
    for node in walk(*formulas.values()):
        if node.op == "name":
            names[node] = code.add(f"load {_VECTOR}, {code.address(rows[node.value])}")
        elif node.op == "number":
            names[node] = _constant(node.value)
        else:
            names[node] = _operation(code, node, [names[arg] for arg in node.args])
        for row in targets.get(node, ()):
            code.lines.append(f"store {_VECTOR} {names[node]}, {code.address(row)}")


def source_of(modes: Modes, rows: Mapping[str, int]) -> str:
    """Of `model(work, lanes, mode)`, where `work` is by row and lane."""
    code = _Code()
    cases = " ".join(f"i64 {mode}, label %mode{mode}" for mode in range(len(modes)))
    code.lines += [
        "define void @model(double* %work, i64 %lanes, i64 %mode) {",
        "entry: br label %loop",
        "loop: %lane = phi i64 [0, %entry], [%next, %onward]",
        "%first = getelementptr double, double* %work, i64 %lane",
        f"switch i64 %mode, label %onward [{cases}]",
    ]
    for mode, formulas in enumerate(modes):
        code.lines.append(f"mode{mode}:")
        _add_mode(code, formulas, rows)
        code.lines.append("br label %onward")
    code.lines += [
        f"onward: %next = add i64 %lane, {_WIDTH}",
        "%more = icmp slt i64 %next, %lanes",
        "br i1 %more, label %loop, label %end",
        "end: ret void }",
    ]
    return "\n".join([*sorted(code.declarations), *code.lines])


def compiled_model(source: str) -> tuple[Any, int]:
    """The engine, which owns the code, and the code's address. Numba sets LLVM up for it."""
    from numba.core import codegen
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    with global_compiler_lock:
        cpu_target.target_context  # noqa: B018
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(),
            features=codegen.get_host_cpu_features(),
            opt=1,
            jit=True,
        )
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
        engine.finalize_object()
        return engine, engine.get_function_address("model")
