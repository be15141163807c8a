"""Stores that the real W&B and MLflow write, offline. Reading them changes nothing."""

import math

import pytest

from lrplan import ScheduleError
from lrplan.analysis import check, identify
from lrplan.logs import read, read_runs

PLAN = "cosine(0.1, total=400)"


def rate(step):
    return 0.05 * (1 + math.cos(math.pi * step / 400))


def snapshot(folder):
    paths = (path for path in folder.rglob("*") if path.suffix != ".log")  # W&B's own debug logs
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / ".home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


def test_wandb_run_folders(tmp_path):
    import wandb

    def train(name, steps, factor=1, folder="", sets_step=True):
        settings = wandb.Settings(
            silent=True, console="off", x_disable_stats=True, x_disable_meta=True
        )
        (tmp_path / folder).mkdir(exist_ok=True)
        with wandb.init(
            id=name, name=f"{name}-name", dir=tmp_path / folder, settings=settings
        ) as run:
            for step in steps:
                values = {"train": {"lr": factor * rate(step)}, "loss": 2.5, "text": "x" * 500}
                run.log(values, step=step if sets_step else None)

    train("good", range(0, 250, 2), folder="first")
    train("good", range(200, 400, 2), folder="second")
    train("bad", range(0, 200, 2), folder="first")
    train("bad", range(200, 400, 2), factor=0.1, folder="second")
    train("own", range(10, 401, 10), folder="third", sets_step=False)
    wandb.teardown()
    before = snapshot(tmp_path)

    log = read(tmp_path, run="good-name")
    assert log.rates.values.tolist() == [rate(step) for step in range(0, 400, 2)]
    assert log.loss.steps.tolist() == log.rates.steps.tolist() == list(range(0, 400, 2))
    assert check(PLAN, tmp_path, run="good")
    assert check(PLAN, tmp_path, run="bad").first_bad_step == 200
    with pytest.raises(ScheduleError, match=r"calls of wandb\.log"):
        check(PLAN, tmp_path / "third")
    assert check(PLAN, tmp_path / "third", log_every=10)
    assert snapshot(tmp_path) == before

    (file,) = tmp_path.glob("first/wandb/offline-*-good/*.wandb")
    file.write_bytes(file.read_bytes()[:50_000])
    rates = read(file).rates
    assert 10 < len(rates) < 125 and rates.values.tolist() == [*map(rate, rates.steps)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("store", ["mlruns", "mlflow.db"])
def test_mlflow_stores(tmp_path, monkeypatch, store):
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    path = tmp_path / store
    client = MlflowClient(f"sqlite:///{path}" if store == "mlflow.db" else path.as_uri())
    experiment = client.create_experiment("runs")

    def train(name, *attempts):
        run_id = client.create_run(experiment, run_name=name).info.run_id
        for time, (steps, factor) in enumerate(attempts):
            rates = [Metric("learning_rate", factor * rate(step), time, step) for step in steps]
            client.log_batch(run_id, [*rates, Metric("loss", math.nan, time, steps[0])])
        return run_id

    good = train("good", (range(0, 250, 10), 1), (range(200, 400, 10), 1))
    train("bad", (range(0, 250, 10), 1), (range(200, 400, 10), 0.1))
    client.delete_run(train("deleted", (range(0, 400, 10), 3)))
    monkeypatch.delenv("MLFLOW_ALLOW_FILE_STORE")
    if store == "mlruns":
        (path / ".trash").rmdir()
    before = snapshot(tmp_path)

    assert {log.name for log in read_runs(tmp_path)} == {"good", "bad"}
    log = read(path, run=good)
    assert log.rates.values.tolist() == [rate(step) for step in range(0, 400, 10)]
    assert all(map(math.isnan, log.loss.values)) and log.loss.steps.tolist() == [0, 200]
    runs = {run.log.name: run.first_bad_step for run in check(PLAN, path).runs}
    assert runs == {"good": None, "bad": 200}
    assert str(identify(path, run="good").schedule) == PLAN
    assert snapshot(tmp_path) == before
