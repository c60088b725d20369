import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import runner
from runner.distributions.family import FAMILIES, make_distribution
from tests.helpers import NORMAL, agrees, ends, only, rows, simulate

AIRSHED = {
    "prob(exposure > 0.14)": 0.13496079,
    "prob(exposure > 0.18)": 5.261868e-3,
    "prob(exposure > 0.20)": 5.526204e-4,
    "mean(exposure)": 0.10514599,
    "median(exposure)": 0.10658911,
    "quantile(exposure, 0.95)": 0.15495779,
    "quantile(exposure, 0.99)": 0.17358845,
}


@pytest.mark.parametrize("sampler", ["auto", "random", "lhs", "sobol"])
def test_airshed(sampler):
    found = rows(runner.run("airshed", statistics=list(AIRSHED), sampler=sampler, N=600_000))
    for name, truth in AIRSHED.items():
        assert agrees(found.loc[name], truth) and found.loc[name, "verdict"] == "ok"


@pytest.mark.parametrize("sampler", ["auto", "importance"])
@pytest.mark.parametrize(("threshold", "truth"), [(0.22, 4.232131e-5), (0.25, 5.810685e-7)])
def test_rare_exceedances(sampler, threshold, truth):
    result = runner.run("airshed", statistics=f"prob(exposure > {threshold})", sampler=sampler)
    assert only(result)["estimate"] == approx(truth, rel=0.05) and agrees(only(result), truth)
    assert "100,000 model runs" in " ".join(result.notes)


def test_both_tails_of_a_rare_event_are_found():
    assert agrees(only(simulate("prob(abs(z) > 5)", {"z": NORMAL})), 2 * special.ndtr(-5))


def test_auto_has_a_quarter_of_the_error_of_plain_sampling():
    runs = [only(runner.run("airshed", N=2**18, seed=seed))["estimate"] for seed in range(30)]
    assert np.sqrt(np.mean((np.array(runs) - 0.13496079) ** 2)) < np.sqrt(0.135 * 0.865 / 2**18) / 4


def test_no_hits():
    row = only(simulate("prob(z > 5)", {"z": NORMAL}, N=1000, sampler="random"))
    assert (row["estimate"], *ends(row)) == approx((0, 0, 0.00368), abs=1e-5)


def test_failed_draws_are_counted_and_never_safe():
    row = only(simulate("prob(sqrt(z) > 1)", {"z": NORMAL}, N=4096))
    assert row["verdict"] != "ok" and "2,048 of the 4,096" in row["note"]
    assert row["ci_low"] < special.ndtr(-1) and row["ci_high"] > 0.5 + special.ndtr(-1)


def test_streamed_quantiles_are_exact():
    from runner.execution import cut, generator
    from runner.methods.simulate.samplers import Sampler

    size = 1_500_000
    sections = cut(size, Sampler("random", 0, paired=False).section_size(size))
    z = np.concatenate([generator(0, "z", b.number, 0).standard_normal(b.size) for b in sections])
    statistics = {
        "a": "quantile(z, 0.3)",
        "b": "quantile(z, 0.99999)",
        "c": "median(floor(z + 0.001))",
        "d": "max(z)",
        "e": "sd(z + 1e9)",
    }
    found = rows(simulate(statistics, {"z": NORMAL}, N=size, sampler="random"))["estimate"]
    assert list(found[:4]) == approx(
        [*np.quantile(z, [0.3, 0.99999]), np.median(np.floor(z + 0.001)), z.max()], rel=1e-12
    )
    assert found["e"] == approx(z.std(ddof=1), rel=1e-6)


@pytest.mark.parametrize("sampler", ["random", "sobol"])
def test_any_statistic(sampler):
    truths = {
        "mean(z, where=z > quantile(z, 0.95))": stats.norm.pdf(special.ndtri(0.95)) / 0.05,
        "iqr(z)": 1.3489795,
        "var(z)": 1,
        "mean(z, where=z > 0)": np.sqrt(2 / np.pi),
    }
    found = rows(simulate({name: name for name in truths}, {"z": NORMAL}, sampler=sampler))
    assert all(agrees(found.loc[name], truth) for name, truth in truths.items())


def test_adding_an_input_leaves_the_others_alone():
    one = simulate("mean(z)", {"z": NORMAL}, sampler="random")
    two = simulate({"s": "mean(z)", "t": "mean(a)"}, {"a": [0, 1], "z": NORMAL}, sampler="random")
    assert only(one)["estimate"] == only(two)["estimate"]


LAWS = [
    ("normal", {"mean": 1, "sd": 2}, stats.norm(1, 2)),
    ("lognormal", {"median": 2, "sigma_log": 1}, stats.lognorm(1, scale=2)),
    ("uniform", {"low": 1, "high": 4}, stats.uniform(1, 3)),
    ("loguniform", {"low": 1, "high": 400}, stats.loguniform(1, 400)),
    ("triangular", {"low": 1, "mode": 2, "high": 5}, stats.triang(0.25, 1, 4)),
    ("pert", {"low": 1, "mode": 2, "high": 5}, stats.beta(2, 4, 1, 4)),
    ("beta", {"alpha": 2, "beta": 5}, stats.beta(2, 5)),
    ("gamma", {"shape": 3, "scale": 2}, stats.gamma(3, scale=2)),
    ("weibull", {"shape": 1.5, "scale": 2}, stats.weibull_min(1.5, scale=2)),
    ("exponential", {"mean": 4}, stats.expon(scale=4)),
    ("student_t", {"df": 4, "location": 1, "scale": 2}, stats.t(4, 1, 2)),
    ("gumbel", {"location": 1, "scale": 2}, stats.gumbel_r(1, 2)),
    ("gev", {"location": 1, "scale": 2, "shape": 0.2}, stats.genextreme(-0.2, 1, 2)),
    ("gpd", {"scale": 2, "shape": 0.1}, stats.genpareto(0.1, scale=2)),
    ("bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
    ("binomial", {"n": 40, "p": 0.3}, stats.binom(40, 0.3)),
    ("poisson", {"mean": 700}, stats.poisson(700)),
    ("negative_binomial", {"mean": 300, "theta": 2}, stats.nbinom(2, 2 / 302)),
    (
        "choice",
        {"values": [5, 1], "weights": [1, 3]},
        stats.rv_discrete(values=([1, 5], [0.75, 0.25])),
    ),
]
EACH_LAW = pytest.mark.parametrize(("name", "arguments", "law"), LAWS, ids=[law[0] for law in LAWS])


def test_every_family_is_tested():
    assert {"cauchy", *(law[0] for law in LAWS)} == set(FAMILIES)


def test_cauchy_which_has_no_mean():
    shares, law = np.array([1e-6, 0.3, 0.9]), make_distribution("cauchy", {"scale": 2})
    assert law.from_uniform(shares) == approx(stats.cauchy(0, 2).ppf(shares))


@EACH_LAW
def test_distributions_agree_with_scipy(name, arguments, law):
    shares = np.array([1e-6, 0.01, 0.31, 0.8, 0.9999])
    assert make_distribution(name, arguments).from_uniform(shares) == approx(law.ppf(shares))
    result = simulate("mean(x)", {"x": {"dist": name} | arguments}, sampler="random", N=20_000)
    assert agrees(only(result), law.mean())
    assert list(result.tables["inputs"].loc[0, ["mean", "p5", "p95"]]) == approx(
        [law.mean(), *law.ppf([0.05, 0.95])], rel=1e-4
    )


@EACH_LAW
def test_fitting_a_column_recovers_the_distribution(name, arguments, law):
    column = {"columns": {"c": law.ppf((np.arange(2000) + 0.5) / 2000)}}
    family = name if FAMILIES[name].estimates else "empirical"
    echo = simulate("mean(x)", {"x": {"dist": family, "column": "c"}}, data=column, N=100).tables[
        "inputs"
    ]
    assert list(echo.loc[0, ["p5", "p95"]]) == approx(law.ppf([0.05, 0.95]), abs=0.01 * law.std())


@pytest.mark.parametrize(("name", "arguments", "law"), LAWS[:13], ids=[law[0] for law in LAWS[:13]])
def test_matching_an_experts_quantiles(name, arguments, law):
    shares = [0.05, 0.95, 0.5][: len(arguments)] if name != "student_t" else [0.6, 0.95, 0.2]
    echo = simulate(
        "mean(x)", {"x": {"dist": name, "quantiles": {p: law.ppf(p) for p in shares}}}, N=100
    ).tables["inputs"]
    assert list(echo.loc[0, ["p5", "median", "p95"]]) == approx(
        law.ppf([0.05, 0.5, 0.95]), rel=1e-3
    )


def test_lognormal_arguments_cannot_be_misread():
    inputs = {
        "a": {"dist": "lognormal", "mean": 2, "sd": 1},
        "b": {"dist": "lognormal", "median": 2, "sigma_log": 1},
    }
    found = rows(simulate({"a": "median(a)", "b": "mean(b)"}, inputs))
    assert list(found["estimate"]) == approx([1.789, 3.297], abs=0.005)
    with pytest.raises(runner.InputError, match="sigma_log"):
        simulate("mean(a)", {"a": {"dist": "lognormal", "mu": 2, "sigma": 1}})


def test_truncation():
    assert agrees(
        only(simulate("mean(z)", {"z": NORMAL | {"min": 1, "max": 3}})),
        stats.truncnorm(1, 3).mean(),
    )
    counts = {"n": {"dist": "poisson", "mean": 2, "min": 1, "max": 2}}
    assert only(simulate("prob(n == 1)", counts))["estimate"] == approx(0.5, abs=1e-3)


@pytest.mark.parametrize("sampler", ["random", "sobol"])
def test_rank_correlations(sampler):
    inputs = {"a": [0, 1], "b": {"dist": "exponential", "mean": 1}}
    assert agrees(
        only(
            simulate("corr(a, -exp(-b))", inputs, correlations=[["a", "b", -0.6]], sampler=sampler)
        ),
        -0.6,
    )


def test_impossible_correlations():
    with pytest.raises(runner.InputError, match="impossible"):
        simulate(
            "mean(a + b + c)",
            dict.fromkeys("abc", NORMAL),
            correlations=[["a", "b", 0.9], ["b", "c", 0.9], ["a", "c", -0.9]],
        )


@pytest.mark.parametrize("sampler", ["random", "auto"])
def test_precision_is_met_or_the_cap_is_named(sampler):
    row = only(runner.run("airshed", N=1000, precision=0.002, sampler=sampler))
    assert (row["ci_high"] - row["ci_low"]) / 2 <= 0.002 * row["estimate"]
    capped = only(runner.run("airshed", N=1000, precision=1e-5, max_N=20_000, sampler=sampler))
    assert capped["verdict"] == "caution" and "max_N" in capped["note"]


def test_ishigami_indices():
    inputs = dict.fromkeys(("x1", "x2", "x3"), [-np.pi, np.pi])
    found = simulate(
        "mean(y)", inputs, "y = sin(x1) + 7*sin(x2)^2 + 0.1*x3^4*sin(x1)", sensitivity="y"
    ).tables["sensitivity"]
    for kind, truth in {
        "first_order": [0.3139, 0.4424, 0],
        "total": [0.5576, 0.4424, 0.2437],
    }.items():
        assert list(found[kind]) == approx(truth, abs=0.01)
        assert (
            abs(found[kind] - truth) < found[f"{kind}_high"] - found[f"{kind}_low"] + 1e-4
        ).all()


def test_indices_of_an_exceedance_and_of_correlated_inputs():
    inputs = dict.fromkeys("ab", NORMAL)
    event = simulate("prob(a + b > 0)", inputs, sensitivity="s").tables["sensitivity"]
    assert [*event["first_order"], *event["total"]] == approx([1 / 3] * 2 + [2 / 3] * 2, abs=0.01)
    rank = 6 / np.pi * np.arcsin(0.25)
    tied = simulate(
        "mean(a + b)", inputs, sensitivity="a + b", correlations=[["a", "b", rank]]
    ).tables["sensitivity"]
    assert [*tied["first_order"], *tied["total"]] == approx([0.75] * 2 + [0.25] * 2, abs=0.01)


def test_scenarios_share_random_numbers():
    statistics = {"s": "prob(z + shift > 1)", "q": "quantile(z + shift, 0.9)"}
    result = simulate(
        statistics, {"z": NORMAL, "shift": 0}, scenarios={"up": {"shift": 0.02}}, sampler="random"
    )
    change = rows(result, "up - baseline")
    assert agrees(change.loc["s"], special.ndtr(-0.98) - special.ndtr(-1))
    assert change.loc["s", "se"] < rows(result, "up").loc["s", "se"] / 3
    assert change.loc["q", "estimate"] == approx(0.02)


@pytest.mark.parametrize("target", [0.05, 1e-5])
def test_solving_for_a_target(target):
    goal = {"parameter": "z.mean", "target": target, "range": [-5, 3]}
    found = rows(simulate("prob(z + w > 2)", {"z": NORMAL, "w": NORMAL}, solve=goal, N=20_000)).loc[
        "z.mean"
    ]
    assert agrees(found, 2 + np.sqrt(2) * special.ndtri(target)) and found["se"] < 0.02


def test_a_function_of_a_rare_probability_is_steered_too():
    found = rows(
        simulate({"per_million": "1e6*prob(z > 5)", "other_way": "1 - prob(z < 5)"}, {"z": NORMAL})
    )
    assert list(found["estimate"]) == approx(special.ndtr(-5) * np.array([1e6, 1]), rel=0.05)


@pytest.mark.parametrize(
    "statistic", ["mean(1e9*(z > 6))", "prob(z > 6)/prob(z > 1)", "sd(exp(4*z))"]
)
def test_a_sum_that_hangs_on_few_draws_is_not_ok(statistic):
    assert only(simulate(statistic, {"z": NORMAL}))["verdict"] == "caution"


def test_solving_over_many_decades():
    goal, small = (
        {"parameter": "k", "target": 0.05, "range": [1e-9, 1e4]},
        {"dist": "lognormal", "median": 1e-6, "sigma_log": 1},
    )
    assert agrees(
        rows(simulate("prob(a > k)", {"a": small, "k": 1}, solve=goal, N=10_000)).loc["k"],
        1e-6 * np.exp(1.644854),
    )


def test_a_scenario_may_change_one_argument():
    assert agrees(
        rows(simulate("sd(z)", {"z": NORMAL}, scenarios={"wide": {"z.sd": 2}}), "wide").loc["s"], 2
    )
