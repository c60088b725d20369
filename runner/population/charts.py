"""Each subject's data and curve, and the subjects' parameters."""

import numpy as np

from runner.execution import cut
from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.inference.drawing import response_label
from runner.inference.view import CurveView
from runner.population.draws import Summary, has_value, varying_quantities
from runner.results.charts import Chart, Layer, Panel, histogram, thinned

_PAGE, _MOST_SUBJECTS, _MOST_LISTED, _POINTS = 12, 24, 40, 400


def _curves(view: CurveView, summary: Summary, places: Array, subject: int) -> list[Layer]:
    """Smooth, unless something besides the predictor changes from row to row."""
    model, axis = view.model, str(view.subject_axis)
    columns = {n: v[places] for n, v in model.data.columns.items() if n in model.prediction.names}
    x = model.data.columns[axis][places]
    if axis in columns and not any(np.ptp(v) for name, v in columns.items() if name != axis):
        is_logged = view.log_x and axis == view.column and x.max() > 0
        if is_logged:
            x = np.geomspace(x[x > 0].min(), x.max(), _POINTS)
        elif not model.equations.ode.is_recurrence:
            x = np.linspace(x.min(), x.max(), _POINTS)
        columns = {name: np.full(len(x), v[0]) for name, v in columns.items()} | {axis: x}
    point = np.column_stack([summary.point, summary.modes[:, subject]])
    inputs = {
        name: v[:, None] for name, v in columns.items()
    } | summary.analysis.fit.effects.own.values(point)
    curves = np.broadcast_to(evaluate(model.prediction, inputs), (len(x), 2))
    typical, own = model.noise.to_response_scale(curves[np.argsort(x)]).T
    return [
        Layer("line", np.sort(x), typical, label="Typical", role="reference"),
        Layer("line", np.sort(x), own, label="Own", role="result"),
    ]


def _subject_panel(view: CurveView, summary: Summary, subject: int, response: int) -> Panel:
    fit, data, plot = summary.analysis.fit, view.model.data, view.spec.plot
    places = fit.subjects.places[fit.subjects.owners == subject]
    places = places[data.response_codes[places] == response]
    places, x = places[thinned(len(places), 500)], view.along_subjects
    assert x is not None
    layers = _curves(view, summary, places, subject) if places.size else []
    return Panel(
        plot.x_label or str(view.subject_axis),
        plot.y_label or response_label(view, data.responses[response].label),
        [*layers, Layer("points", x[places], data.y[places])],
        str(fit.subjects.labels[subject]),
        view.log_x and view.subject_axis == view.column,
        plot.log_y,
    )


def subject_charts(view: CurveView, summary: Summary, label: str, number: int) -> list[Chart]:
    """`number` tells apart the figures of several groups."""
    fit, responses, charts = summary.analysis.fit, len(view.model.data.responses), []
    order, where = fit.subjects.order, f" in {label}" if label else ""
    stem = f"subjects_{number}" if label else "subjects"
    shown = order[: min(view.spec.plot.curves, _MOST_SUBJECTS) if view.subject_axis else 0]
    for page in cut(len(shown), _PAGE // responses):
        panels = [
            _subject_panel(view, summary, s, r) for s in shown[page.span] for r in range(responses)
        ]
        caption = (
            f"Subjects {page.start + 1} to {page.span.stop} of {len(order):,}{where}, each with "
            "its "
            "own curve and the typical one."
        )
        charts.append(
            Chart(f"{stem}_{page.number + 1:02}", caption, panels, share_y=responses == 1)
        )
    panels, typical = [], {each.name: each for each in summary.estimates}
    for quantity in varying_quantities(fit):
        own = order[has_value(fit, quantity)[order]]
        value, low, high = summary.subjects[quantity.name][:, own]
        line = Layer("vline", typical[quantity.name].estimate, label="Typical", role="reference")
        if not typical[quantity.name].is_given[0]:
            continue
        if len(own) > _MOST_LISTED:
            panels.append(Panel(quantity.name, "Share of subjects", [histogram(value), line]))
        else:
            layers, names = (
                [line, Layer("ranges", value, low, high, role="result")],
                fit.subjects.labels[own],
            )
            panels.append(
                Panel(
                    quantity.name,
                    "",
                    layers,
                    log_x=quantity.base_is_logarithm,
                    rows=[*map(str, names)],
                )
            )
    caption = (
        f"The subjects' own parameters{where}, with {100 * view.spec.level:g}% intervals if they "
        "are "
        "few. Each is drawn towards the typical value as far as its rows are uncertain."
    )
    return [*charts, Chart(f"{stem}_parameters", caption, panels[:9])] if panels else charts
