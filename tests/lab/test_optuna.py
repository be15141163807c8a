import subprocess
import sys

import optuna
import pytest

import lrplan as lp
from lrplan.optuna import _FAMILIES

WORKER = """
import os, sys, time, optuna, lrplan as lp
from optuna.storages.journal import JournalFileBackend, JournalStorage

study = optuna.load_study(study_name="s", storage=JournalStorage(JournalFileBackend(sys.argv[1])))

def objective(trial):
    trial.set_user_attr("worker", os.getpid())
    for _ in range(600):  # so that the two really overlap
        if len({t.user_attrs.get("worker") for t in study.trials} - {None}) == 2:
            break
        time.sleep(0.1)
    schedule = lp.optuna.suggest(trial, total=200, peak=(1e-3, 0.3))
    return lp.lab.compare([schedule], seeds=1)[0].loss

study.optimize(objective, n_trials=8)
"""


def test_two_workers_share_a_study(tmp_path):
    journal = str(tmp_path / "study.log")
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(journal))
    study = optuna.create_study(study_name="s", storage=storage)
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, journal]) for _ in range(2)]
    assert [worker.wait(300) for worker in workers] == [0, 0]
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 16
    assert len({trial.user_attrs["worker"] for trial in study.trials}) == 2
    best = lp.parse(study.best_trial.user_attrs["lr_schedule"])
    assert best == lp.optuna.suggest(study.best_trial, total=200, peak=(1e-3, 0.3))
    assert lp.lab.compare([best], seeds=1)[0].loss == study.best_value


@pytest.mark.parametrize("total", [20, 100_000])
def test_every_suggestion_is_a_valid_schedule(total):
    study, families = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)), set()
    for _ in range(120):
        s = lp.optuna.suggest(study.ask(), total=total, families=list(_FAMILIES))
        assert s.total == total
        assert 1e-5 <= s.peak <= 0.1
        families.add(s.to_dict()["call"])
    assert families == set(_FAMILIES)
    with pytest.raises(lp.ScheduleError, match="Did you mean 'cosine'"):
        lp.optuna.suggest(study.ask(), total=total, families=["cosin"])
