"""Each recipe in docs/architecture.md, followed to the letter with a toy."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from runner.distributions.distribution import Distribution, positive
from runner.distributions.family import FAMILIES, Likelihood, family
from runner.formula.functions import FUNCTIONS, Function
from runner.formula.reducers import REDUCERS, Reducer
from runner.methods.bootstrap.scheme import SCHEMES, Scheme, scheme
from runner.model.library import LIBRARY, Curve
from runner.results.checklist import Check
from runner.results.findings import Estimate
from runner.results.rows import EstimateRows
from tests.helpers import METHODS, agrees, bootstrap, fit, free, only, rows, simulate

X = np.linspace(1, 5, 40)
Y = 3 / X + np.random.default_rng(0).normal(0, 0.1, 40)


@pytest.fixture(autouse=True)
def registries_are_left_as_found():
    before = [(each, dict(each)) for each in (FAMILIES, FUNCTIONS, REDUCERS, SCHEMES, LIBRARY)]
    yield
    for registry, entries in before:
        registry.clear()
        registry.update(entries)


@METHODS
def test_a_library_model(method):
    LIBRARY["inverse"] = Curve("One over x", "size/x", ranges={"size": ("0", "max(x*y)")})
    found = only(fit("y = inverse(x)", {"x": X, "y": Y}, method=method))
    assert found["estimate"] == approx((Y / X).sum() / (X**-2).sum(), abs=0.02)


def test_a_distribution():
    @family("rayleigh")
    def rayleigh(scale: float) -> Distribution:
        positive(scale=scale)
        return Distribution(lambda u: scale * np.sqrt(-2 * np.log1p(-u)))

    found = only(simulate("mean(x)", {"x": {"dist": "rayleigh", "scale": 2}}, sampler="random"))
    assert agrees(found, stats.rayleigh(scale=2).mean())


@pytest.mark.parametrize("of_rows", [True, False])
def test_a_bootstrap_scheme(of_rows):
    @scheme("toy")
    class Toy(Scheme):
        def draw(self, random, count):
            if of_rows:
                return self.of_rows(random.integers(self.size, size=(count, self.size)))
            factors = random.standard_normal((count, self.size))
            return self.of_deviations(self.setting.deviations[:, None] * factors)

    mean = only(bootstrap("mean(y)", {"y": Y}, scheme="toy"))
    assert mean["se"] == approx(Y.std() / np.sqrt(40), rel=0.03)
    size = only(fit("y = a/x", {"x": X, "y": Y}, free("a"), method="bootstrap", scheme="toy"))
    assert size["se"] == approx(0.1 / np.linalg.norm(1 / X), rel=0.4)


def test_a_function_and_a_reducer():
    FUNCTIONS["softplus"] = Function(lambda x: np.logaddexp(0, x), ("expit(x)",))
    REDUCERS["rms"] = Reducer("x", "sqrt(mean(x^2))")
    found = only(fit("y = softplus(a)", {"y": Y}, free("a")))
    assert found["estimate"] == approx(np.log(np.expm1(Y.mean())))
    assert only(bootstrap("rms(y)", {"y": Y}))["estimate"] == approx(np.sqrt(np.mean(Y**2)))


@METHODS
def test_a_likelihood(method):
    @family(
        "logistic",
        log_density="-log(scale) - 2*log(2*cosh((x - location)/scale/2))",
        log_below="log(expit((x - location)/scale))",
        likelihood=Likelihood(
            arguments={"location": "mu", "scale": "scale"},
            information="1/(3*scale^2)",
            scale_information="1.43",
            scale_name="sigma",
            draw=lambda random, at: random.logistic(at.mu, at.scale * np.sqrt(at.dispersion)),
        ),
    )
    def logistic(location: float, scale: float) -> Distribution:
        return Distribution(lambda u: location + scale * np.log(u / (1 - u)))

    found = rows(fit("y = m", {"y": Y}, free("m"), likelihood="logistic", method=method))
    assert list(found["estimate"][:2]) == approx(
        stats.logistic.fit(Y), rel=0.05 if method == "mcmc" else 1e-4
    )


def test_a_check():
    positive_sign = Check("sign", "It is above zero.")
    estimate, collected = Estimate("m", [1.0, -1.0]), EstimateRows(np.array(["a", "b"], object))
    estimate.caution(positive_sign, "It is negative.", estimate.estimate < 0)
    collected.add([estimate], np.arange(2))
    assert list(collected.table()["verdict"]) == ["ok", "caution"]
    assert list(collected.checks()["detail"]) == ["It is above zero.", "It is negative."]
