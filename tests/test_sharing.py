"""A folder holds nothing that the run did not use, verifies in full, and is safe to receive."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from pandas.testing import assert_frame_equal

import runner
from runner.data import kept
from tests.helpers import bootstrap, fit, only

RELEASED = Path(__file__).parent / "fixtures" / "format_1"
SWEEP = Path("outputs/study/v001")
STUDY = "method: fit\ndata: study.xlsx\nmodel: y = line(x)\nfigures: none\n"


def text_of(folder):
    return "".join(p.read_bytes().decode("latin-1") for p in folder.rglob("*") if p.is_file())


def patients():
    random = np.random.default_rng(0)
    x, own = np.tile(np.arange(5.0), 6), np.repeat(random.normal(size=6), 5)
    return pd.DataFrame(
        {
            "patient": np.repeat([f"Secret {n}" for n in range(6)], 5),
            "address": [f"Secret Street {n}" for n in range(30)],
            "x": x,
            "y": x + 3 * own + random.normal(size=30) / 3,
        }
    )


@pytest.fixture
def study(cli):
    with pd.ExcelWriter("study.xlsx") as book:
        patients().to_excel(book, sheet_name="first", index=False)
        pd.DataFrame({"who": ["Secret"]}).to_excel(book, sheet_name="names")
    Path("study.yaml").write_text(STUDY)


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["-m", "seed=1,2"],
        ["-m", "data.rows=20,30"],
        ["-m", "data.where=x>=0,x<4"],
        ["-m", "data=study.xlsx,absent.csv"],
    ],
)
def test_a_folder_has_no_unused_cell_and_no_path(cli, study, tmp_path, words):
    cli(tmp_path / "study.yaml", f"output_dir={tmp_path}/outputs", *words)
    text = text_of(SWEEP)
    assert "Secret" not in text and "address" not in text and str(tmp_path) not in text
    assert "same patient are alike" in text
    Path("study.xlsx").unlink()
    assert cli("verify", SWEEP)[0] == 0
    first = runner.load(SWEEP / "0" if words else SWEEP).estimates
    cli(SWEEP / "config.yaml", "output_dir=again", "figures=none")
    assert_frame_equal(runner.load("again/study/v001/" + "0" * bool(words)).estimates, first)


def test_the_original_is_kept_on_request(cli, study):
    assert cli("study.yaml", "data.keep=original")[0] == 0
    assert (SWEEP / "data/study.xlsx").read_bytes() == Path("study.xlsx").read_bytes()


@pytest.mark.parametrize("most_cells", [0, 1000])
@pytest.mark.parametrize(
    ("content", "data"),
    [
        ("g;y;z\n001;1,250;0,5\n1;1.204;1,5\nNA;2,5;2\n=a;3;2\n", {}),
        ("g,day,y\na,2020-01-01,23:00\na,2020-01-02,1:30\n", {}),
        ("g,y\n0.50,1*\n0.5,--\n0.50,0.1\n0.5,1e-3\n", {"strip": "*", "missing": "--"}),
        ("g,a,b\n01,1,2\n1,3,\n", {"wide": {"values": "y"}}),
    ],
)
def test_a_copy_reads_back_exactly(tmp_path, monkeypatch, content, data, most_cells):
    monkeypatch.setattr(kept, "_MOST_CELLS_AS_CSV", most_cells)
    (tmp_path / "d.csv").write_text(content)
    result = bootstrap(
        "sum(y)", {"path": str(tmp_path / "d.csv"), **data}, group="g", figures=[], N=20
    )
    again = runner.run(result.save(tmp_path) / "config.yaml")
    assert_frame_equal(again.estimates, result.estimates, check_exact=True)
    assert again.notes[-1] == result.notes[-1]


def test_a_script_keeps_its_arguments_to_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script.py", "--password", "Secret"])
    folder = fit("y = line(x)", patients(), figures=[]).save(tmp_path)
    assert "Secret" not in text_of(folder) and str(tmp_path) not in text_of(folder)


def test_a_sweep_copies_the_draws_that_it_uses(cli):
    shutil.copytree(RELEASED / "fit", "earlier")
    Path("study.yaml").write_text("method: simulate\ndraws_from: earlier\nstatistics: mean(k)\n")
    assert cli("-m", "study.yaml", "seed=1,2", "figures=none")[0] == 0
    before = (SWEEP / "summary.csv").read_bytes()
    shutil.rmtree("earlier")
    shutil.rmtree(SWEEP / "1")
    assert cli("resume", SWEEP)[0] == 0 and (SWEEP / "summary.csv").read_bytes() == before


def edit_a_number(path, column):
    table = pd.read_csv(path)
    table.loc[1, column] *= 10_000
    table.to_csv(path, index=False)


@pytest.mark.parametrize("is_forged", [False, True])
@pytest.mark.parametrize(
    ("file", "column"),
    [
        ("0/draws.csv", "slope"),
        ("0/residuals.csv", "residual"),
        ("0/estimates.csv", "se"),
        ("summary.csv", "estimate"),
    ],
)
def test_verify_covers_every_stored_result(cli, study, file, column, is_forged):
    cli("-m", "study.yaml", "seed=1,2")
    edit_a_number(SWEEP / file, column)
    if is_forged:
        path = (SWEEP / file).with_name("manifest.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"checksums": {}}))
    status, out, _ = cli("verify", SWEEP)
    assert status == 1 and (Path(file).name in out or "se of slope" in out)


def test_redrawing_keeps_a_folder_verified_and_editing_its_page_does_not(cli, study):
    cli("study.yaml")
    assert cli("report", SWEEP, "figures=svg")[0] == cli("verify", SWEEP)[0] == 0
    (SWEEP / "report.html").write_text("Another story")
    assert cli("verify", SWEEP)[0] == 1


@pytest.mark.parametrize("link", ["report.partial", "tables/estimates.md", "figures"])
def test_nothing_is_written_through_a_link(cli, link):
    shutil.copytree(RELEASED / "simulate", "received")
    target = Path("mine").resolve()
    if link == "figures":
        shutil.move("received/figures", target)
    else:
        target.write_text("mine")
    Path("received", link).unlink(missing_ok=True)
    Path("received", link).symlink_to(target)
    status, _, err = cli("report", "received")
    assert status == 2 and "symbolic link" in err
    assert len(list(target.iterdir())) == 1 if target.is_dir() else target.read_text() == "mine"


@pytest.mark.parametrize("command", ["report", "verify"])
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("config.yaml", "level: 0.95", "level: high"),
        ("config.yaml", "model:", "model: 5\nother:"),
        ("config.yaml", "method: fit", "method: [a]"),
        ("config.yaml", "  k:", "  k: ?\n  j:"),
        ("estimates.csv", "ci_low", "lower"),
        ("residuals.csv", ",residual", ",error"),
        ("manifest.json", '"inputs": {', '"inputs": 5, "other": {'),
    ],
)
def test_an_edited_folder_gives_a_message(cli, command, file, old, new):
    path = Path(shutil.copytree(RELEASED / "fit", "old"), file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    status = cli(command, "old", "figures=none")[0]
    assert status in ((1, 2) if command == "verify" else (0, 2))


class TestResume:
    @pytest.fixture(autouse=True)
    def sweep(self, cli, study):
        cli("-m", "study.yaml", "seed=1,2")
        (SWEEP / "0/notes.txt").write_text("mine")

    def test_a_job_of_a_newer_format_is_left_alone(self, cli):
        (SWEEP / "0/manifest.json").write_text('{"format": 99}')
        before = text_of(SWEEP / "0")
        status, _, err = cli("resume", SWEEP)
        assert status == 2 and "Upgrade" in err and text_of(SWEEP / "0") == before

    @pytest.mark.parametrize("lost", ["estimates.csv", "draws.csv", "manifest.json"])
    def test_a_job_that_lost_a_file_runs_again(self, cli, lost):
        (SWEEP / "0" / lost).unlink()
        assert cli("resume", SWEEP, "figures=none")[0] == cli("verify", SWEEP)[0] == 0
        assert (SWEEP / "0/notes.txt").read_text() == "mine"

    def test_only_one_at_a_time(self, cli):
        with FileLock(SWEEP / "launcher" / "sweep.lock"):
            status, _, err = cli("resume", SWEEP)
        assert status == 2 and "another command" in err


@pytest.mark.parametrize("name", ["fit", "bootstrap", "simulate", "mcmc", "sweep"])
def test_a_released_folder_opens_redraws_and_feeds_a_simulation(cli, name):
    folder = Path(shutil.copytree(RELEASED / name, "old"))
    status, out, _ = cli("verify", folder)
    # A fit's draws now follow its intervals.
    assert status == (name == "fit") and "Numbers: estimate" not in out
    assert name != "fit" or "0.1.0 wrote this folder" in out
    assert cli("report", folder)[0] == 0 and list(folder.glob("figures/*.png"))
    if name == "sweep":
        shutil.rmtree(folder / "1")
        assert cli("resume", folder, "figures=none")[0] == 0
        folder /= "0"
    draws = runner.load(folder).tables["draws"].drop(columns=["chain", "draw"], errors="ignore")
    column = draws.columns[0]
    fed = runner.run(
        {"method": "simulate", "draws_from": str(folder), "statistics": f"mean({column})"}
    )
    assert only(fed)["estimate"] == pytest.approx(draws[column].mean(), rel=0.01)
