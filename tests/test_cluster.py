"""A real Dask scheduler and two worker processes, all on 127.0.0.1."""

import os
import signal

import pytest
from pandas.testing import assert_frame_equal

import runner
from runner.config.draft import read_draft
from runner.job import prepare

distributed = pytest.importorskip("distributed")
RUNS = {
    "hill": {"polish": False, "N": 2e5},
    "sea_level": {"N": 20_000},
    "airshed": {"N": 3e6, "sampler": "random"},
    "plate": {"method": "bootstrap", "N": 200},
    "outbreak": {"N": 512, "solve": None, "scenarios": None},
    "coin": {"N": 1e6, "interval": "studentized"},
}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as started:
        yield started


@pytest.mark.parametrize("name", RUNS)
def test_the_numbers_are_the_local_ones(cluster, name):
    remote = runner.run(name, executor="dask", scheduler=cluster.scheduler_address, **RUNS[name])
    assert_frame_equal(remote.estimates, runner.run(name, **RUNS[name]).estimates, check_exact=True)


@pytest.mark.parametrize("name", ["hill", "sea_level", "airshed"])
def test_a_worker_killed_midway_changes_nothing(cluster, name):
    cluster.wait_for_workers(2)
    victims = [next(iter(cluster.workers.values())).pid]

    def kill_once(label, done, total):
        if victims and 0 < done < total:
            os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

    job = prepare(read_draft(name), RUNS[name] | {"scheduler": cluster.scheduler_address})
    remote = job.run(kill_once).findings.estimates
    assert not victims
    assert_frame_equal(remote, runner.run(name, **RUNS[name]).estimates, check_exact=True)


def test_a_local_cluster_starts_by_itself():
    assert runner.run("airshed", executor="dask", workers=1).estimates.equals(
        runner.run("airshed").estimates
    )


def test_a_worker_of_another_version_is_refused(cluster):
    def set_version(version):
        import runner

        runner.__version__ = version

    with distributed.Client(cluster, set_as_default=False) as client:
        client.run(set_version, "0.0.1")
        try:
            with pytest.raises(runner.InputError, match="worker has 0.0.1"):
                runner.run("airshed", scheduler=cluster.scheduler_address)
        finally:
            client.run(set_version, runner.__version__)


def test_a_scheduler_with_no_workers_is_named(monkeypatch):
    monkeypatch.setattr("runner.execution.cluster._CONNECT_SECONDS", 1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, **options) as empty,
        pytest.raises(runner.InputError, match="no workers"),
    ):
        runner.run("airshed", scheduler=empty.scheduler_address)
