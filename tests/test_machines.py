"""Runs survive what real machines do: quotas, caches, interrupts and failing launchers."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import runner
from runner.distributions.family import make_distribution
from runner.execution import Executor
from runner.execution.cores import cpu_quota
from runner.execution.interrupts import check_interrupt
from runner.sweep import jobs
from tests.helpers import bootstrap, command, only, simulate

KERNELS = {
    "inner.py": "from runner.execution.jit import compiled\n"
    "STEP = 1\n@compiled\ndef inner(x):\n    return x + STEP\n",
    "outer.py": "from runner.execution.jit import compiled\nfrom inner import inner\n"
    "@compiled\ndef outer(x):\n    return inner(x)\nprint(outer(1))\n",
}


def test_a_kernel_cache_is_never_stale_nor_fatal(tmp_path):
    def run(**variables):
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
        done = subprocess.run(
            [sys.executable, "outer.py"], cwd=tmp_path, env=environment, capture_output=True
        )
        assert not done.stderr
        return int(done.stdout)

    for name, text in KERNELS.items():
        (tmp_path / name).write_text(text)
    assert run() == 2 and list(tmp_path.rglob("*.nbi"))
    (tmp_path / "inner.py").write_text(KERNELS["inner.py"].replace("= 1", "= 5"))
    assert run() == 6
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert run() == 6
    # Files stand where the folders would be, which stops even the superuser.
    (tmp_path / "__pycache__").rename(tmp_path / "old")
    (tmp_path / "__pycache__").touch()
    assert run(HOME=str(tmp_path / "inner.py"), XDG_CACHE_HOME=str(tmp_path / "inner.py")) == 6


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, np.inf),
    ],
)
def test_a_containers_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


def test_an_interrupt_reaches_a_busy_worker():
    is_busy, outcomes = threading.Event(), []

    def work(task):
        if task == 0:
            is_busy.wait()
            raise KeyboardInterrupt
        is_busy.set()
        try:
            for _ in range(600):
                check_interrupt()
                threading.Event().wait(0.1)
        except CancelledError:
            outcomes.append("stopped")

    with pytest.raises(KeyboardInterrupt):
        list(Executor(2).map(work, [0, 1], ""))
    assert outcomes == ["stopped"]


@pytest.mark.parametrize(
    ("family", "arguments", "law"),
    [
        ("binomial", {"n": 2e9, "p": 0.3}, stats.binom(2 * 10**9, 0.3)),
        ("poisson", {"mean": 5e9}, stats.norm(5e9, 5e9**0.5)),
        ("poisson", {"mean": 0.3}, stats.poisson(0.3)),
    ],
)
def test_counts_of_any_size(family, arguments, law):
    shares = np.array([1e-7, 0.01, 0.4, 0.9, 1 - 1e-7])
    found = make_distribution(family, arguments).from_uniform(shares)
    assert found == approx(law.ppf(shares), abs=1e-4 * law.std())


def test_long_formulas_and_chains(tmp_path):
    total = simulate("mean(" + "+".join(["u"] * 1200) + ")", {"u": [0, 1]}, N=1024, figures=[])
    assert only(total)["estimate"] == approx(600, rel=0.01) and total.save(tmp_path).is_dir()
    chain = {"s0": "mean(y)"} | {f"s{n}": f"s{n - 1} + 1" for n in range(1, 499)}
    found = bootstrap("", {"y": [1, 2, 6]}, statistics=chain, N=20, interval="percentile")
    assert found.estimates["estimate"].iloc[-1] == 501


def test_many_quantiles_in_bounded_memory():
    shares = np.linspace(0.01, 0.99, 80)
    statistics = {f"q{n}": f"quantile(u, {p})" for n, p in enumerate(shares)}
    found = simulate(statistics, {"u": [0, 1]}, N=2**19).estimates
    assert list(found["estimate"]) == approx(shares, abs=1e-4)


def test_a_series_too_large_to_square_is_refused():
    with pytest.raises(runner.InputError, match="too extreme"):
        bootstrap("mean(y)", {"t": range(30), "y": [1e300, *range(29)]}, time="t")


def test_a_range_has_the_values_that_were_meant(cli):
    cli("-m", "experiment=airshed", "N=64", "parameters.k=range(0,0.8,0.1)", "figures=none")
    found = pd.read_csv("outputs/airshed/v001/summary.csv", dtype=str)["parameters.k"].unique()
    assert list(found) == [f"0.{n}" for n in range(8)]


@pytest.mark.parametrize("name", ["CON", "nul.txt", "Com1"])
def test_a_name_that_windows_cannot_hold(cli, name):
    assert cli("experiment=coin", f"name={name}")[0] == 2


class TestLaunchers:
    WORDS = ("-m", "experiment=airshed", "N=64", "seed=1,2,3", "figures=none")

    @pytest.fixture(autouse=True)
    def installed(self):
        pytest.importorskip("hydra_plugins.hydra_submitit_launcher")

    def test_no_slurm(self, tmp_path):
        environment = os.environ | {"PATH": str(tmp_path)}
        done = command(*self.WORDS, "hydra/launcher=submitit_slurm", cwd=tmp_path, env=environment)
        assert done.returncode == 1 and "srun" in done.stderr and "Traceback" not in done.stderr
        assert len(pd.read_csv(tmp_path / "outputs/airshed/v001/summary.csv")) == 3

    def test_a_killed_job_and_a_pattern_in_the_path(self, tmp_path):
        (tmp_path / "own.py").write_text(
            "import os\ndef risky(x, k):\n"
            f"    if (k > 1).any():\n        os.kill(os.getpid(), {int(signal.SIGKILL)})\n    "
            "return x\n"
        )
        (tmp_path / "e.yaml").write_text(
            "method: simulate\nparameters: {u: [0, 1], k: 0}\nstatistics: 'mean(risky(u, k + u))'\n"
        )
        words = ["-m", "e.yaml", "parameters.k=0,5", "--functions", "own.py", "figures=none"]
        done = command(*words, "hydra/launcher=submitit_local", "output_dir=a${b}", cwd=tmp_path)
        assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
        summary = pd.read_csv(tmp_path / "a${b}/e/v001/summary.csv")
        assert list(summary["status"]) == ["complete", "failed"]

    def test_a_large_sweep_is_launched_in_arrays(self, monkeypatch):
        sizes = []
        monkeypatch.setattr(
            jobs.JobRunner, "_launch", lambda _, numbers, __: sizes.append(len(numbers))
        )
        assert not jobs.JobRunner(Path(), {}, None).launch(range(2500), [])
        assert sizes == [1000, 1000, 500]
