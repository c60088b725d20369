import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from runner import InputError
from runner.formula.calculus import derivative, is_linear
from runner.formula.functions import FUNCTIONS
from runner.formula.program import evaluate
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import apply, variable
from runner.model.scope import Scope


def bound(text, names):
    scope = Scope(None, {})
    scope.meanings = {name: variable(name) for name in names}
    return scope.formula(text, "formula")


def value(text, **values):
    with np.errstate(all="ignore"):
        return evaluate(bound(text, values), {k: np.asarray(v, float) for k, v in values.items()})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*x^2 + b", 19),
        ("-x^2", -9),
        ("max(-x, 0)", 0),
        ("2^3^2", 512),
        ("x² − 2×a", 5),
        ("1 < a < x and not b > 1", 1),
        ("where(x > 5 or a == 2, log10(100), 7)", 2),
        ("LN(exp(a)) + np.sqrt(4)  # a comment", 4),
        ("010 + .5e1", 15),
    ],
)
def test_values(text, expected):
    assert value(text, a=2, x=3, b=1) == approx(expected)


@pytest.mark.parametrize(
    "name", ["lambda", "gamma", "E", "I", "t", "NO", "in", "µ", "Sepal.Length", "exp", "True"]
)
def test_names_are_the_users(name):
    assert value(f"2*{name} + exp(0)", **{name: 3}) == 7


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "x.__class__",
        "x[0]",
        "(lambda: 1)()",
        "x if x else 1",
        "2x",
        "x +",
        "f'{x}'",
        "x // 2",
        "'a'(1)",
        "sum(*x)",
        "x = 1",
        "",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError):
        bound(text, ["x"])


def test_an_error_points_at_its_place():
    with pytest.raises(InputError) as error:
        bound("a + b $ c", "abc")
    *_, line, pointer = str(error.value).splitlines()
    assert line[pointer.index("^")] == "$"


@pytest.mark.parametrize(
    "text", ["(" * 300 + "x" + ")" * 300, "x+" * 6000 + "x", "-" * 3000 + "x", "x^" * 2000 + "x"]
)
def test_limits(text):
    with pytest.raises(InputError, match="limit|deep"):
        bound(text, ["x"])


def test_a_failure_never_reads_as_false():
    assert np.isnan(value("sqrt(x) > 1", x=-1))
    assert value("x > 0 and sqrt(x) > 1", x=-1) == 0
    assert value("where(x > 0, sqrt(x), 5)", x=-1) == 5


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not name.startswith("_")])
def test_derivatives_match_differences(name):
    names = "xyz"[: len(FUNCTIONS[name].partials)]
    formula, point = (
        apply(name, *map(variable, names)),
        {"x": 1.3 if name == "arccosh" else 0.37, "y": 0.21, "z": 0.9},
    )
    for each in names:
        up, down = (evaluate(formula, point | {each: point[each] + h}) for h in (1e-6, -1e-6))
        assert evaluate(derivative(formula, each), point) == approx((up - down) / 2e-6, abs=1e-7)


EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "2.0", "0.5", "0.0", "1.0"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("{}({})".format, st.sampled_from(["sin", "tanh", "-"]), inner)
    ),
    max_leaves=12,
)


@given(EXPRESSIONS)
def test_random_formulas_agree_with_python(text):
    def python(x):
        return eval(text, {"sin": np.sin, "tanh": np.tanh, "x": x, "y": -0.7})

    assert value(text, x=0.4, y=-0.7) == approx(python(0.4))
    slope = evaluate(derivative(bound(text, "xy"), "x"), {"x": 0.4, "y": -0.7})
    assert slope == approx(np.imag(python(0.4 + 1e-30j)) / 1e-30)


def test_linear_parameters():
    curve, product = bound("b + (t - b)/(1 + exp(k*x))", "btkx"), bound("a*b*x + (x > c)", "abcx")
    assert [is_linear(curve, list(each)) for each in ("b", "bt", "btk")] == [True, True, False]
    assert [is_linear(product, list(each)) for each in ("a", "ab", "ac")] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("mean(x)", np.mean),
        ("median(x)", np.median),
        ("quantile(x, 0.83)", lambda x: np.quantile(x, 0.83)),
        ("sd(x)", lambda x: x.std(ddof=1)),
        ("max(x) - min(x)", np.ptp),
        ("iqr(x)", stats.iqr),
        ("mad(x)", stats.median_abs_deviation),
        ("trimmed_mean(x, 0.2)", lambda x: stats.trim_mean(x, 0.2)),
        ("skewness(x)", stats.skew),
        ("kurtosis(x)", stats.kurtosis),
        ("geomean(x)", stats.gmean),
        ("count(x)", len),
        ("corr(x, sin(x))", lambda x: stats.pearsonr(x, np.sin(x))[0]),
    ],
)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_reducers_agree_with_scipy(text, reference, offset):
    x = offset + np.random.default_rng(0).lognormal(size=41)
    inputs = {"x": x, "odd": np.arange(41) % 2.0, ALL_ROWS.value: np.ones(41)}
    assert evaluate(bound(text, ["x"]), inputs) == approx(reference(x), rel=1e-7)
    if text.count("(") == 1:
        conditional = bound(text.replace(")", ", where=odd == 1)"), inputs)
        assert evaluate(conditional, inputs) == approx(reference(x[1::2]), rel=1e-7)
