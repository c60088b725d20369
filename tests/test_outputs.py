"""Run folders, reports and figures."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import runner
from runner.report import figures
from runner.report.tables import to_uncertainty
from tests.helpers import fit

LABELS = ["=1+2", "<script>x</script>", r"$\frac{1$ & 5%_a", "[red]\x1b[31m", "_hidden", "NA"]
FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1" / "bootstrap"


def labelled():
    data = pd.DataFrame(
        {"g": np.repeat(LABELS, 3), "x": np.tile([1, 2, 3], 6), "y": np.arange(18.0) ** 1.5}
    )
    return fit("y = a*x", data, {"a": "free"}, group="g", question="<b>Why</b> $x$?")


def test_runs_saved_together_get_their_own_folders(tmp_path):
    result = runner.run("coin", figures="none")
    with ThreadPoolExecutor(20) as pool:
        folders = list(pool.map(result.save, [tmp_path] * 20))
    assert sorted(folder.name for folder in folders) == [f"v{n:03}" for n in range(1, 21)]


def test_load_gives_back_the_result(tmp_path):
    result = labelled()
    loaded = runner.load(result.save(tmp_path))
    assert_frame_equal(loaded.estimates, result.estimates, check_exact=True)
    assert (
        loaded.tables.keys() == result.tables.keys()
        and loaded.figures().keys() == result.figures().keys()
    )
    assert_frame_equal(
        runner.run(loaded.save(tmp_path)).estimates, result.estimates, check_exact=True
    )


def test_labels_stay_text(tmp_path):
    result = labelled()
    folder = result.save(tmp_path)
    for page in ((folder / "report.html").read_text("utf-8"), result._repr_html_()):
        assert "<script>" not in page and "&lt;script&gt;" in page and "<b>Why" not in page
    for path in folder.rglob("*.csv"):
        assert not any(
            cell.startswith("=")
            for row in csv.reader(path.read_text("utf-8").splitlines())
            for cell in row
        )
    assert r"\$\textbackslash{}frac\{1\$ \& 5\%\_a" in (
        folder / "tables" / "estimates.tex"
    ).read_text("utf-8")
    assert "\x1b" not in repr(result) and "[red]" in repr(result)
    legend = [text.get_text() for text in result.figures()["fit"].legends[0].get_texts()]
    assert {LABELS[2], "_hidden"} <= set(legend)
    assert json.loads((folder / "manifest.json").read_text())["figure_faults"] == []


def test_a_format_1_folder_still_opens(cli):
    shutil.copytree(FORMAT_1, "old")
    assert runner.load("old").estimates["name"].tolist() == ["p_heads"]
    assert cli("verify", "old")[0] == 0
    assert cli("report", "old", "figures=svg,pdf")[0] == 0
    assert {path.suffix for path in Path("old/figures").glob("bootstrap.*")} == {
        ".png",
        ".svg",
        ".pdf",
    }


@pytest.mark.parametrize(
    ("file", "old", "new", "status", "words"),
    [
        ("data/simulated_coin.csv", "\n50,", "\n51,", 1, "has changed"),
        ("estimates.csv", "p_heads,0.", "p_heads,0.1", 1, "estimate of p_heads"),
        ("manifest.json", '"numpy": "', '"numpy": "0', 0, "numpy was 0"),
        ("manifest.json", '"format": 1', '"format": 99', 2, "Upgrade"),
    ],
)
def test_verify_says_what_differs(cli, file, old, new, status, words):
    path = Path(shutil.copytree(FORMAT_1, "old"), file)
    path.write_text(path.read_text().replace(old, new))
    found, out, err = cli("verify", "old")
    assert found == status and words in out + err


def test_a_fault_in_a_figure_keeps_the_numbers(cli, monkeypatch):
    monkeypatch.setattr(figures, "draw", lambda chart: 1 / 0)
    status, _, err = cli("experiment=coin")
    assert status == 0 and "could not be drawn" in err
    assert len(runner.load("outputs/coin/v001").estimates) == 1


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(28, "No space left on device"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_broken_save_never_looks_complete(cli, monkeypatch, fault, status):
    assert cli("experiment=coin")[0] == 0
    before = {path: path.read_bytes() for path in Path("outputs/coin/v001").rglob("*.*")}

    def fail(*_, **__):
        raise fault

    monkeypatch.setattr(Path, "write_text", fail)
    found, out, _ = cli("experiment=coin")
    assert found == status and "p_heads" in out
    assert cli("verify", "outputs/coin/v002")[0] == 2
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (2.315223, 0.164, "2.32"),
        (22908.7, 450, "22910"),
        (1.0493e-7, 8e-9, "1.049e-07"),
        (-0.001, 3, "0.0"),
    ],
)
def test_digits_match_the_uncertainty(value, error, text):
    assert to_uncertainty(value, error) == text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_reports_load_offline_at_both_widths(cli):
    from playwright.sync_api import sync_playwright

    for words in (
        ["experiment=hill"],
        ["experiment=coin"],
        ["experiment=airshed"],
        ["experiment=airshed_calibration"],
        ["experiment=airshed_decay", "N=1000"],
    ):
        assert cli(*words)[0] == 0
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for report in Path("outputs").glob("*/v001/report.html"):
            for width in (1280, 375):
                page, events = browser.new_page(viewport={"width": width, "height": 800}), []
                for kind in ("console", "pageerror", "request"):
                    page.on(
                        kind,
                        lambda event, events=events: events.append(getattr(event, "url", event)),
                    )
                page.goto(report.resolve().as_uri())
                assert events == [report.resolve().as_uri()]
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
