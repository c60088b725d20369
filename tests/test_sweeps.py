import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.helpers import command

SWEEP = Path("outputs/airshed/v001")


def summary(folder=SWEEP):
    return pd.read_csv(folder / "summary.csv")


def test_failed_jobs_are_listed_and_the_others_kept(cli):
    status, _, err = cli(
        "experiment=airshed", "N=1000", "-m", "parameters.u.median=1,-1,2,oops", "figures=none"
    )
    jobs = summary().drop_duplicates("job")
    assert status == 1 and list(jobs["status"]) == ["complete", "failed", "complete", "failed"]
    assert list(jobs.columns[:5]) == ["parameters.u.median", "status", "error", "group", "name"]
    assert "above zero" in jobs["error"].iloc[1] and "oops" in err
    assert 'href="2/report.html"' in (SWEEP / "report.html").read_text("utf-8")


def test_jobs_share_random_numbers_and_clashing_keys_get_a_prefix(cli):
    assert (
        cli(
            "-m",
            "experiment=airshed",
            "sampler=random",
            "N=1000",
            "interval=exact,wald",
            "seed=range(2)",
            "figures=none",
        )[0]
        == 0
    )
    found = summary().query("name == 'p95'").groupby("seed")["estimate"]
    assert (
        (found.nunique() == 1).all()
        and found.first().nunique() == 2
        and "sweep.interval" in summary()
    )


@pytest.mark.parametrize(
    "second", ["parameters.L=2,4", "parameters.L=range(1,6)", "sampler=random,lhs"]
)
def test_two_keys_are_drawn(cli, second):
    status, _, err = cli(
        "-m", "experiment=airshed", "N=200", "parameters.k=0.1,0.2,0.3,0.4,0.5", second
    )
    assert (status, err) == (0, "") and len(list(SWEEP.glob("figures/*.png"))) == 2
    assert cli("verify", SWEEP)[0] == 0


def test_search_error_falls_as_the_cube_root(cli):
    assert cli("-m", "experiment=search_error", "N=1e3,1e4,1e5", "figures=none")[0] == 0
    top = summary(Path("outputs/search_error/v001")).query("name == 'top'")
    assert np.polyfit(np.log(top["N"]), np.log(top["mc_error"]), 1)[0] == approx(-1 / 3, abs=0.08)


def test_swept_data_files_and_experiments(cli):
    for name, values in (("a", "1\n2\n3"), ("b", "4\n5\n9")):
        Path(f"{name}.csv").write_text(f"heads\n{values}\n")
    assert cli("-m", "experiment=coin", "data=a.csv,b.csv", "figures=none")[0] == 0
    assert summary(Path("outputs/coin/v001"))[["data", "estimate"]].to_numpy().tolist() == [
        ["a.csv", 2],
        ["b.csv", 6],
    ]
    assert cli("-m", "experiment=coin,airshed", "N=500", "figures=none")[0] == 0
    assert list(summary(Path("outputs/experiments/v001"))["name"]) == ["p_heads", "p_exceed", "p95"]


def test_a_killed_sweep_resumes_to_the_same_summary(cli):
    words = ["-m", "experiment=airshed", "N=200", "seed=range(50)"]
    assert cli(*words, "output_dir=whole")[0] == 0
    chance = random.Random(0)
    for reached in sorted(chance.sample(range(1, 45), 3)):
        process = subprocess.Popen(
            [sys.executable, "-m", "runner", *words], stdout=subprocess.DEVNULL
        )
        while not (SWEEP / str(reached)).exists() and process.poll() is None:
            time.sleep(0.002)
        time.sleep(chance.random() * 0.02)
        process.kill()
        process.wait()
        assert not (SWEEP / "manifest.json").exists()
        words = ["resume", str(SWEEP)]
    first = (SWEEP / "0/manifest.json").read_bytes()
    assert cli(*words)[0] == 0 and (SWEEP / "0/manifest.json").read_bytes() == first
    assert (SWEEP / "summary.csv").read_bytes() == Path(
        "whole/airshed/v001/summary.csv"
    ).read_bytes()


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers(cli, tmp_path, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.removesuffix('_local')}_launcher")
    words = ["-m", "experiment=airshed", "N=1000", "parameters.k=0.1,bad,0.5", "figures=none"]
    assert command(*words, f"hydra/launcher={launcher}", cwd=tmp_path).returncode == 1
    assert cli(*words)[0] == 1
    assert summary().equals(summary(SWEEP.with_name("v002"))) and summary()["estimate"].count() == 4


def test_jobs_shared_among_processes_give_the_same_summary(cli, monkeypatch):
    words = ["-m", "experiment=levee", "N=2000", "seed=range(7)", "figures=none"]
    assert cli(*words, "workers=1")[0] == 0
    monkeypatch.setattr("runner.sweep.sharing._WORK_FOR_A_PROCESS", 1e-9)
    monkeypatch.setattr("runner.sweep.sharing._QUICK_JOB", 1e9)
    assert cli(*words, "workers=2")[0] == 0
    alone, shared = (Path(f"outputs/levee/v00{n}/summary.csv").read_bytes() for n in (1, 2))
    assert alone == shared
