"""The same rate at every update: in each framework, across processes and through resumes."""

import json
import os
import socket
import subprocess
import sys
from math import cos, pi

import pytest
import runs
from runs import STOPS

# Worked from the formula, not by lrplan.
RATES = [
    0.5 * (t + 1) / 6 if t < 6 else 0.05 + 0.45 * (1 + cos(pi * (t - 6) / 18)) / 2
    for t in range(24)
]


def from_steps(stops, tolerance=1e-9):
    return [pytest.approx(RATES[stop:], abs=tolerance) for stop in stops]


def in_new_process(folder, names, stops, launcher=(), **environment):
    command = [sys.executable, *launcher, runs.__file__, folder, names, json.dumps(stops)]
    done = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((folder / "rates-0.json").read_text())


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("pytorch", 1e-9), ("accelerate", 1e-9), ("lightning", 1e-9), ("transformers", 1e-9),
     ("optax", 1e-6), ("keras", 2e-6)],
)  # fmt: skip
def test_unbroken_and_resumed(name, tolerance, tmp_path):
    assert [getattr(runs, name)(tmp_path)] == from_steps([0], tolerance)
    assert in_new_process(tmp_path, name, STOPS)[name] == from_steps(STOPS, tolerance)


def test_keras_on_torch(tmp_path):
    for stops in ([0], STOPS):
        found = in_new_process(tmp_path, "keras", stops, KERAS_BACKEND="torch")
        assert found["keras"] == from_steps(stops, 2e-6)


def test_two_processes_and_a_resume_on_one(tmp_path):
    for stops in ([0], STOPS):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        launcher = (
            "-m torch.distributed.run --nnodes 1 --nproc_per_node 2 "
            f"--master_addr 127.0.0.1 --local_addr 127.0.0.1 --master_port {port}"
        )
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        in_new_process(
            tmp_path, "pytorch,accelerate", stops, launcher.split(), GLOO_SOCKET_IFNAME=loopback
        )
        for rank in range(2):
            found = json.loads((tmp_path / f"rates-{rank}.json").read_text())
            assert found["processes"] == 2
            assert found["pytorch"] == from_steps(stops) == found["accelerate"]
    for run in (runs.pytorch, runs.accelerate):
        assert [run(tmp_path, stop) for stop in STOPS] == from_steps(STOPS)
