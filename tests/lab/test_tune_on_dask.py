import os
import time

import joblib
from distributed import Client, LocalCluster

import lrplan as lp
from lrplan.lab import quadratic


def test_a_two_worker_cluster_takes_the_runs_and_gives_the_same_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (notes := tmp_path / "processes").mkdir()

    def task(schedule, seed):
        (notes / str(os.getpid())).touch()
        time.sleep(0.05)  # long enough for the other worker to take the next run
        if schedule.peak >= 0.1:
            raise RuntimeError("too high")
        return quadratic.run(schedule, seed)

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        found = lp.tune(task, steps=500)
        workers = set(client.run(os.getpid).values())
    assert {int(note.name) for note in notes.iterdir()} == workers
    assert len(workers - {os.getpid()}) == 2
    local = lp.tune(task, steps=500)
    assert [trial.loss for trial in found.trials] == [trial.loss for trial in local.trials]
    assert found.schedule == local.schedule
    assert "too high" in found.warnings[0]
