"""The functions of the formula language. To add an elementwise one, add a line to FUNCTIONS."""

from collections.abc import Callable
from dataclasses import dataclass
from math import factorial, pi, sqrt

import numpy as np

from runner.execution.arrays import Values


@dataclass(frozen=True)
class Function:
    compute: Callable[..., Values]
    # The derivative in each argument, as a formula in x, y and z.
    partials: tuple[str, ...]


def _keeping_failures(result: Values, *arguments: Values) -> Values:
    """A failed (NaN) argument gives a failed result; it must never read as false."""
    for argument in arguments:
        failed = np.isnan(argument)
        if failed.any():
            result = np.where(failed, np.nan, result)
    return result


def _test(compare: Callable[..., Values], arity: int = 2) -> Function:
    def compute(*arguments: Values) -> Values:
        return _keeping_failures(compare(*arguments).astype(float), *arguments)

    return Function(compute, ("0",) * arity)


def _where(condition: Values, if_true: Values, if_false: Values) -> Values:
    return _keeping_failures(np.where(condition != 0, if_true, if_false), condition)


def _both(left: Values, right: Values) -> Values:
    # False settles the matter, so `x > 0 and log(x) > 1` guards its second half.
    return np.where((left == 0) | (right == 0), 0.0, _keeping_failures(1.0, left, right))


def _either(left: Values, right: Values) -> Values:
    return 1 - _both(1 - np.abs(np.sign(left)), 1 - np.abs(np.sign(right)))


def _special(name: str) -> Callable[..., Values]:
    def compute(*arguments: Values) -> Values:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return compute


def _polygamma(order: Values, x: Values) -> Values:
    if not order:
        return _special("digamma")(x)
    # Below zero, SciPy takes about -x steps, and a wild trial step could keep it for hours.
    return _special("polygamma")(int(order), np.where(x < -1e4, np.nan, x))


def _phi(order: Values, z: Values) -> Values:
    """sum_j z^j / (j + order)!, which solves linear ODEs without cancellation near z = 0."""
    order, z = int(order), np.asarray(z)
    value = np.expm1(z) / z
    for lower in range(1, order):
        value = (value - 1 / factorial(lower)) / z
    value, small = np.asarray(value), np.abs(z) < 0.1
    if small.any():
        value[small] = np.polyval([1 / factorial(j + order) for j in range(9, -1, -1)], z[small])
    return value


def _unary(compute: Callable[..., Values], derivative: str) -> Function:
    return Function(compute, (derivative,))


def _differenced(call: str, shape: str) -> str:
    """A distribution function has no closed derivative in its shape, which is above zero."""
    above, below = call.format(f"{shape}*1.0001"), call.format(f"{shape}*0.9999")
    return f"({above} - {below})/(0.0002*{shape})"


_ROOT_TAU = sqrt(2 * pi)
_GAMMA_DENSITY = "exp((x - 1)*log(y) - y - gammaln(x))"

FUNCTIONS: dict[str, Function] = {
    "add": Function(np.add, ("1", "1")),
    "subtract": Function(np.subtract, ("1", "-1")),
    "multiply": Function(np.multiply, ("y", "x")),
    "divide": Function(np.divide, ("1/y", "-(x/y)/y")),
    "power": Function(np.power, ("y*x^(y - 1)", "x^y*log(x)")),
    "mod": Function(np.mod, ("1", "-floor(x/y)")),
    "negative": _unary(np.negative, "-1"),
    "square": _unary(np.square, "2*x"),
    "sqrt": _unary(np.sqrt, "0.5/sqrt(x)"),
    "cbrt": _unary(np.cbrt, "1/(3*cbrt(x)^2)"),
    "exp": _unary(np.exp, "exp(x)"),
    "exp2": _unary(np.exp2, "log(2)*exp2(x)"),
    "expm1": _unary(np.expm1, "exp(x)"),
    "log": _unary(np.log, "1/x"),
    "log2": _unary(np.log2, "1/(log(2)*x)"),
    "log10": _unary(np.log10, "1/(log(10)*x)"),
    "log1p": _unary(np.log1p, "1/(1 + x)"),
    "sin": _unary(np.sin, "cos(x)"),
    "cos": _unary(np.cos, "-sin(x)"),
    "tan": _unary(np.tan, "1 + tan(x)^2"),
    "arcsin": _unary(np.arcsin, "1/sqrt(1 - x^2)"),
    "arccos": _unary(np.arccos, "-1/sqrt(1 - x^2)"),
    "arctan": _unary(np.arctan, "1/(1 + x^2)"),
    "arctan2": Function(np.arctan2, ("y/(x^2 + y^2)", "-x/(x^2 + y^2)")),
    "hypot": Function(np.hypot, ("x/hypot(x, y)", "y/hypot(x, y)")),
    "sinh": _unary(np.sinh, "cosh(x)"),
    "cosh": _unary(np.cosh, "sinh(x)"),
    "tanh": _unary(np.tanh, "1 - tanh(x)^2"),
    "arcsinh": _unary(np.arcsinh, "1/sqrt(x^2 + 1)"),
    "arccosh": _unary(np.arccosh, "1/sqrt(x^2 - 1)"),
    "arctanh": _unary(np.arctanh, "1/(1 - x^2)"),
    "radians": _unary(np.radians, "radians(1)"),
    "degrees": _unary(np.degrees, "degrees(1)"),
    "erf": _unary(_special("erf"), "exp(-x^2)/sqrt(arctan(1))"),
    "erfc": _unary(_special("erfc"), "-exp(-x^2)/sqrt(arctan(1))"),
    "normal_cdf": _unary(_special("ndtr"), f"exp(-x^2/2)/{_ROOT_TAU}"),
    "normal_quantile": _unary(_special("ndtri"), f"exp(normal_quantile(x)^2/2)*{_ROOT_TAU}"),
    "expit": _unary(_special("expit"), "expit(x)*expit(-x)"),
    "logit": _unary(_special("logit"), "1/(x*(1 - x))"),
    "abs": _unary(np.abs, "sign(x)"),
    "sign": _unary(np.sign, "0"),
    "floor": _unary(np.floor, "0"),
    "ceil": _unary(np.ceil, "0"),
    "round": _unary(np.rint, "0"),
    "minimum": Function(np.minimum, ("x <= y", "x > y")),
    "maximum": Function(np.maximum, ("x >= y", "x < y")),
    "clip": Function(np.clip, ("x >= y and x <= z", "x < y", "x > z")),
    "where": Function(_where, ("0", "x != 0", "x == 0")),
    "less": _test(np.less),
    "less_equal": _test(np.less_equal),
    "greater": _test(np.greater),
    "greater_equal": _test(np.greater_equal),
    "equal": _test(np.equal),
    "not_equal": _test(np.not_equal),
    "logical_not": _test(np.logical_not, arity=1),
    "logical_and": Function(_both, ("0", "0")),
    "logical_or": Function(_either, ("0", "0")),
    "gammaln": _unary(_special("gammaln"), "_polygamma(0, x)"),
    "_polygamma": Function(_polygamma, ("0", "_polygamma(x + 1, y)")),
    # x*log(y), which is 0 where x is.
    "_times_log": Function(lambda x, y: x * np.log(y + (x == 0)), ("log(y)", "x/(y + (x == 0))")),
    "_log_normal_cdf": _unary(
        _special("log_ndtr"), f"exp(-x^2/2 - _log_normal_cdf(x))/{_ROOT_TAU}"
    ),
    "_student_cdf": Function(
        _special("stdtr"),
        (
            _differenced("_student_cdf({}, y)", "x"),
            f"exp(gammaln((x + 1)/2) - gammaln(x/2) - (x + 1)/2*log1p(y^2/x))/sqrt(x*{pi})",
        ),
    ),
    "_gammainc": Function(
        _special("gammainc"), (_differenced("_gammainc({}, y)", "x"), _GAMMA_DENSITY)
    ),
    "_gammaincc": Function(
        _special("gammaincc"), (_differenced("_gammaincc({}, y)", "x"), f"-{_GAMMA_DENSITY}")
    ),
    "_betainc": Function(
        _special("betainc"),
        (
            _differenced("_betainc({}, y, z)", "x"),
            _differenced("_betainc(x, {}, z)", "y"),
            "exp((x - 1)*log(z) + (y - 1)*log1p(-z) + gammaln(x + y) - gammaln(x) - gammaln(y))",
        ),
    ),
    # The earlier of two waits, ignoring the second if it is past or undefined.
    "_sooner": Function(lambda x, y: np.where((y >= 0) & (y < x), y, x), ("0", "0")),
    "_or_zero": _unary(lambda x: np.where(np.isnan(x), 0.0, x), "1"),
    "_phi": Function(_phi, ("0", "_phi(x, y) - x*_phi(x + 1, y)")),
}

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
TESTS = (*COMPARISONS, "logical_not", "logical_and", "logical_or")

ALIASES = {
    "ln": "log",
    "pow": "power",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
    "absolute": "abs",
    "std": "sd",
    "pnorm": "normal_cdf",
    "qnorm": "normal_quantile",
}
# A formula with one of these may go up and down many times.
CYCLIC = frozenset(["sin", "cos", "tan", "mod", "floor"])
