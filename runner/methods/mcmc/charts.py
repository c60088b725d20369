"""Traces, and the corner plot."""

from runner.methods.mcmc.summary import Marginal
from runner.results.charts import Chart, Layer, Panel, histogram, thinned

_MOST_TRACES, _MOST_CORNER, _TRACED_CHAINS = 9, 5, 4


def posterior_charts(marginals: list[Marginal], titles: list[str]) -> list[Chart]:
    sampled = [
        (title, each.draws) for title, each in zip(titles, marginals, strict=True) if each.prior
    ]
    if not sampled:
        return []
    traces = []
    for title, draws in sampled[:_MOST_TRACES]:
        steps = thinned(draws.shape[1], 200)
        traces.append(
            Panel(
                "Step",
                title,
                [
                    Layer("trace", steps, chain[steps], role=n)
                    for n, chain in enumerate(draws[:_TRACED_CHAINS])
                ],
            )
        )
    shown = [(title, draws.ravel()) for title, draws in sampled[:_MOST_CORNER]]
    corner = []
    for row, (title, values) in enumerate(shown):
        some = thinned(values.size, 1500)
        corner += [
            Panel(other, title, [Layer("points", across[some], values[some])])
            for other, across in shown[:row]
        ]
        corner += [
            Panel(title, "", [histogram(values)]),
            *[Panel("", "", [])] * (len(shown) - row - 1),
        ]
    return [
        Chart("corner", "Each parameter's posterior, and each pair's.", corner, columns=len(shown)),
        Chart(
            "traces",
            f"{_TRACED_CHAINS} of the chains. Mixed chains overlap, with no drift.",
            traces,
        ),
    ]
