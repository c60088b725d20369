"""What a reader is shown: tables, figures and first files."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx

import runner
from runner.report import exports, fonts
from runner.report.tables import Shown
from tests.helpers import free, rows

DOSES = np.repeat([0, 1, 3, 10, 30, 100, 300.0], 3)


def hill(x, ec50=20):
    return 0.1 + 2 * x / (x + ec50)


def plate(**ec50s):
    random = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame({"drug": name, "x": DOSES, "y": random.normal(hill(DOSES, ec50), 0.02)})
        for name, ec50 in ec50s.items()
    )


def fitted(data, model="y = hill(x)", **settings):
    return runner.run({"method": "fit", "model": model} | settings, data=data)


def layers(result, name):
    (chart,) = (each for each in result._record.findings.charts if each.name == name)
    return [layer for panel in chart.panels for layer in panel.layers], chart


def test_a_grouped_run_has_a_row_for_each_group():
    result = fitted(plate(a=5, b=20, flat=1e9), group="drug")
    groups, long = result.tables["groups"].set_index("group"), result.estimates
    assert list(groups.columns[-2:]) == ["verdict", "note"] and "sse" not in groups
    ec50 = long[long["name"] == "ec50"].set_index("group")
    for ours, theirs in (("ec50", "estimate"), ("ec50_low", "ci_low"), ("ec50_high", "ci_high")):
        assert groups[ours].tolist() == approx(ec50[theirs].tolist(), nan_ok=True)
    assert groups["verdict"]["flat"] == "not_estimable" and "No response" in groups["note"]["flat"]
    shown = repr(result)
    assert len(re.findall(r"(?m)^a ", shown)) == 1
    assert not any(word in shown for word in ("pec50", "ic50_relative", "MC error", "sse"))
    assert "pec50" in repr(fitted(plate(a=5).eval("x = x*1e-9")))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_sorts_its_groups_and_leads_with_a_figure(tmp_path):
    page = fitted(plate(a=50, b=5, c=20), group="drug").save(tmp_path) / "report.html"
    text = page.read_text("utf-8")
    assert text.index("<img") < text.index("<table") and "https://doi.org/10." in text
    # A frame clicks the heading, so the page's own security policy stays in force.
    click = "d = frames[0].document; d.querySelectorAll('th')[2].click(); "
    click += "document.title = [...d.querySelector('tbody').rows].map(r => r.cells[0].innerText)"
    outer = tmp_path / "outer.html"
    outer.write_text(f'<iframe src="{page.as_uri()}" onload="{click}"></iframe>')
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    done = subprocess.run(
        ["chromium", *flags, outer.as_uri()], capture_output=True, text=True, check=True
    )
    assert "<title>b,c,a</title>" in done.stdout


def test_close_numbers_are_told_apart():
    experiment = {"parameters": {"x": {"dist": "normal", "mean": 100000, "sd": 0.05}}}
    shown = repr(runner.run(experiment, method="simulate", statistics="mean(x)", N=4096))
    assert len(set(re.findall(r"99999\.9\d+|100000\.\d+", shown.partition("Inputs")[2]))) >= 2


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile_with_any_label(tmp_path):
    greek = "".join(map(chr, range(0x391, 0x3CA))).replace("\u03a2", "")
    labels = [
        greek,
        "µg/m³ ≥ 10⁻⁶ ± 2°",
        "Łódź Ærø ç é ñ ř",
        "阿司匹林 Ж",
        r"[a]_b^c #1 & 5% \x ~{*}",
    ]
    table = exports.latex(
        Shown(["α", "β"], [False, True], [[each, "1"] for each in labels], 0, labels)
    )
    table += exports.latex(
        Shown(list("abcdef"), [False] + [True] * 5, [["g"] + ["1\n" + "2 to 3" * 4] * 5], 0), True
    )
    assert r"$\alpha$" in table and r"$\mu$g/m$^{3}$" in table
    document = rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "t.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-600:]


@pytest.mark.parametrize("method", ["fit", "bootstrap", "mcmc"])
def test_a_seasonal_curve_shows_its_own_cycles(method):
    t = np.arange(40 * 12) / 12
    y = np.random.default_rng(0).normal(3 * np.sin(2 * np.pi * t), 0.3)
    parameters = {"a": [-9, 9], "b": [-9, 9]}
    result = fitted(
        pd.DataFrame({"t": t, "y": y}),
        "y = a + b*sin(2*pi*t)",
        method=method,
        parameters=parameters,
    )
    line = next(each for each in layers(result, "fit")[0] if each.label == "Fit")
    assert np.interp(t, line.x, line.y) == approx(3 * np.sin(2 * np.pi * t), abs=0.15)


def test_a_fan_reaches_the_peak_of_the_state_that_was_asked_about():
    inflow = np.ones(3000)
    inflow[1234] = 60
    idle = [line for n in range(13) for line in (f"dA{n}/dt = -k*A{n}", f"A{n}(0) = 1")]
    result = runner.run(
        {"method": "simulate", "model": [*idle, "dC/dt = q - k*C", "C(0) = 1"], "N": 64},
        data=pd.DataFrame({"hour": np.arange(3000), "q": inflow}),
        forcing={"time": "hour", "interpolation": "step"},
        time=3000,
        parameters={"k": [0.99, 1.01]},
        statistics=["mean(time_max(C))", "mean(final(A1) + final(C))"],
    )
    panel = next(each for each in layers(result, "fan")[1].panels if each.y_label == "C")
    assert max(panel.layers[-1].y) == approx(result.estimates["estimate"][0], rel=0.02)
    names = {each.x_label for each in layers(result, "outputs")[1].panels}
    assert names == {"time_max(C)", "final(A1) + final(C)"}


def test_several_curves_have_their_own_colours_and_labels():
    x, ph = np.tile(np.arange(6.0), 3), np.repeat([5, 7, 9], 6)
    data = pd.DataFrame({"x": x, "pH": ph, "y": x * ph + np.random.default_rng(0).random(18)})
    drawn = layers(fitted(data, "y = a + b*x*pH", parameters=free("a", "b")), "fit")[0]
    points = {each.role: each for each in drawn if each.kind == "points"}
    assert [each.label for each in points.values()] == ["pH = 5", "pH = 7", "pH = 9"]
    for line in (each for each in drawn if each.kind == "line"):
        assert line.y[-1] == approx(points[line.role].y[-1], abs=1.5)


def test_means_and_the_ec50_are_marked():
    data = plate(a=20)
    result = fitted(data, plot={"log_y": True})
    drawn, chart = layers(result, "fit")
    by_kind = {each.kind: each for each in drawn}
    assert by_kind["means"].y2 == approx(data.groupby("x")["y"].sem().to_numpy())
    assert by_kind["marks"].x == approx([rows(result).loc["ec50", "estimate"]])
    assert chart.panels[0].log_y and result.figures()["fit"].axes[0].get_yscale() == "log"


def test_labels_that_no_font_can_draw_are_given_in_the_caption(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "_family_with", lambda each: "DejaVu Sans" if each < "ա" else None)
    page = fitted(plate(a=20), plot={"y_label": "吸光度"}).save(tmp_path) / "report.html"
    assert "could draw these labels in full: 吸光度" in page.read_text("utf-8")


@pytest.mark.parametrize("method", ["simulate", "bootstrap"])
def test_a_fitted_law_gets_a_qq_plot(method):
    data = pd.DataFrame({"x": np.random.default_rng(0).gumbel(10, 2, 400)})
    settings = {
        "simulate": {
            "parameters": {"z": {"dist": "gumbel", "column": "x"}},
            "statistics": "mean(z)",
        },
        "bootstrap": {"distribution": "gumbel", "statistics": "return_level(x, 20)"},
    }[method]
    points = layers(runner.run(settings, method=method, data=data, N=512), "qq")[0][1]
    assert np.median(np.abs(points.x - points.y)) < 0.2 and max(points.y) == data["x"].max()


def test_unknowns_are_read_from_the_plates_own_rows(cli):
    names, dilutions = ["p", "p", "q", "q", "r"], [10, 10, 1, 4, None]
    readings = hill(np.array([8, 8.2, 60, 15, 5]))
    samples = pd.DataFrame({"drug": "a", "name": names, "dilution": dilutions, "y": readings})
    pd.concat([plate(a=20, b=40), samples]).to_csv("plate.csv", index=False)
    rows_key = {"sample": "name", "dilution": "dilution"}
    result = fitted("plate.csv", group="drug", unknown_rows=rows_key)
    found = result.estimates.query("group == 'a'").set_index("name")
    wanted = {"x[p]": 81, "x[q, 1:1]": 60, "x[q, 1:4]": 60, "x[r]": 5}
    assert found["estimate"][list(wanted)].tolist() == approx(list(wanted.values()), rel=0.06)
    typed = rows(fitted(plate(a=20), unknowns={"p": list(readings[:2])})).loc["x[p]"]
    assert found.loc["x[p]", "ci_low"] == approx(10 * typed["ci_low"], rel=1e-3)
    assert "x[p]" not in set(result.estimates.query("group == 'b'")["name"])
    assert not any("left out" in note for note in result.notes)
    assert cli("verify", result.save("out"))[0] == 0

    p, y = found["estimate"], plate(a=20).query("x == 10")["y"]
    back = p["ec50"] * ((y - p["bottom"]) / (p["top"] - y)) ** (1 / p["slope"])
    row = result.tables["standards"].query("group == 'a' and nominal == 10").iloc[0]
    assert (row["recovery"], row["cv"]) == approx(
        (10 * back.mean(), 100 * back.std() / back.mean()), rel=1e-3
    )


def _tables():
    random, hours = np.random.default_rng(0), np.tile([0.5, 1, 2, 4, 8, 12, 24], 6)
    oral = (np.exp(-0.1 * hours) - np.exp(-hours)) * random.lognormal(2, 0.2, 6).repeat(7)
    yield (
        {"length": random.normal(3 - hill(DOSES), 0.1), "Conc (mM)": DOSES},
        "length = hill(`Conc (mM)`)",
    )
    yield {"dead": random.binomial(20, DOSES / (DOSES + 9)), "n": 20, "dose": DOSES}, "trials: n"
    yield {"hour": hours, "conc": random.normal(9 * np.exp(-hours / 5), 0.1)}, "exp_decay(hour)"
    subjects = {"ID": np.arange(6).repeat(7), "Wt": np.arange(60, 66).repeat(7)}
    yield subjects | {"conc": random.normal(oral, 0.1), "Time": hours}, "ID: [size, ka, ke]"
    dead = random.binomial(20, DOSES / (DOSES + 9))
    yield {"dose": DOSES, "alive": 20 - dead, "dead": dead}, "trials: alive + dead"
    yield (
        {"dose": DOSES} | {f"rep{n}": random.normal(hill(DOSES), 0.1) for n in (1, 2)},
        "[rep1, rep2]",
    )
    wells = {"sample": ["std"] * 21 + ["p"], "conc": [*DOSES, None]}
    yield wells | {"od": random.normal(hill(np.append(DOSES, 9)), 0.02)}, "unknown_rows"
    dates = pd.date_range("2020-01-01", periods=90).strftime("%Y-%m-%d")
    yield {"level": random.normal(size=90), "when": dates}, "time: when"


@pytest.mark.parametrize(("columns", "expected"), list(_tables()))
def test_new_recognises_the_kind_of_table(cli, columns, expected):
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    status, out, _ = cli("new", "t.csv")
    assert status == 0 and "Guessed" in out and expected in Path("t.yaml").read_text("utf-8")
    assert (runner.run("t.yaml").estimates["verdict"] == "ok").any()


def test_new_takes_the_columns_that_are_named(cli):
    plate(a=20).assign(z=DOSES[::-1]).to_csv("t.csv", index=False)
    assert cli("new", "t.csv", "y=x", "x=Y")[0] == 0
    assert yaml.safe_load(Path("t.yaml").read_text("utf-8"))["model"] == "x = line(y)"
    assert "Did you mean 'drug'" in cli("new", "t.csv", "u.yaml", "y=drg")[2]
    Path("bad.csv").write_text("dose,y\nabout 1,2\n" + "2,3\n4,5\n" * 5)
    assert "about 1" in cli("new", "bad.csv")[2]


def test_advice_fits_the_mistake():
    def message(**settings):
        with pytest.raises(runner.InputError) as error:
            runner.run({"method": "simulate", "parameters": {"k": [1, 2]}} | settings)
        return str(error.value)

    assert "k*(...)" in message(statistics="mean(k(1 + k))")
    assert "*(" not in message(statistics="mean(time_quantil(k, 0.5))")
    late = {"data": {"columns": {"h": [100, 101], "w": [1, 2]}}, "forcing": "h", "time": 101}
    advice = message(model=["dC/dt = w - k*C", "C(0) = 1"], statistics="mean(final(C))", **late)
    assert "C(100)" in advice and "interpolation" not in advice


def test_a_fan_follows_a_cycle_in_the_formula():
    model = ["dC/dt = 2*(1 + sin(2*pi*t/24)) - k*C", "C(0) = 0"]
    result = runner.run(
        {"method": "simulate", "model": model, "time": 2400, "N": 64},
        parameters={"k": [0.5, 0.501]},
        statistics="mean(time_max(C))",
    )
    assert max(layers(result, "fan")[0][-1].y) == approx(result.estimates["estimate"][0], rel=0.01)


def test_unknowns_beyond_the_standards_get_a_bound_and_leave_their_plate_alone():
    result = fitted(plate(a=20, b=30), group="drug", unknowns={"low": -1, "high": 5})
    found = result.estimates.query("group == 'a'").set_index("name")
    assert (found.loc["x[low]", "ci_high"], found.loc["x[high]", "ci_low"]) == approx((1, 300))
    assert "not_estimable" not in set(result.tables["groups"]["verdict"])


def test_dilutions_that_disagree_or_meet_a_logarithm_are_not_ok():
    samples = pd.DataFrame({"name": "p", "fold": [1, 10], "y": hill(20.0)})
    data, rows_key = pd.concat([plate(a=20), samples]), {"sample": "name", "dilution": "fold"}
    assert (
        "dilutions disagree" in rows(fitted(data, unknown_rows=rows_key)).loc["x[p, 1:10]", "note"]
    )
    logs = data.query("x != 0").eval("x = log10(x)")
    with pytest.raises(runner.InputError, match="logarithm"):
        fitted(logs, "y = 0.1 + 2/(1 + 10^(m - x))", parameters=free("m"), unknown_rows=rows_key)


def test_a_log_axis_says_what_it_leaves_out():
    drawn, chart = layers(fitted(plate(a=20).eval("y = y - 0.4"), plot={"log_y": True}), "fit")
    line = next(each for each in drawn if each.label == "Fit")
    assert "at or below zero" in chart.caption and np.isnan(line.y[0])
