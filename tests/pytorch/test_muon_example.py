"""examples/muon_transformer.py: what each update used, and the resume."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

EXAMPLE = Path(__file__).parents[2] / "examples" / "muon_transformer.py"


def test_each_update_has_its_settings_and_the_resume_is_exact(capsys):
    muon, adamw = [], []

    def record(optimizer, *_):
        is_muon = isinstance(optimizer, torch.optim.Muon)
        (muon if is_muon else adamw).append(dict(optimizer.param_groups[0]))

    with register_optimizer_step_post_hook(record):
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    loss, verdict = capsys.readouterr().out.splitlines()
    assert verdict == "resumed bit for bit: True"
    assert float(loss.split()[-1]) < 2.8  # guessing gives log(96), or 4.56

    seen = 0
    for hidden, others in zip(muon, adamw, strict=True):
        share = np.interp(seen, [0, 2_500, 35_000, 50_000], [0.1, 1, 1, 0])
        batch_size = np.interp(seen, [0, 25_000], [8, 32])
        assert (hidden["lr"], others["lr"]) == pytest.approx((0.03 * share, 0.01 * share))
        assert hidden["momentum"] == pytest.approx(np.interp(seen, [0, 10_000], [0.85, 0.95]))
        assert (others["batch_size"], others["betas"]) == (pytest.approx(batch_size), (0.9, 0.999))
        seen += 32 * round(batch_size)
        if seen >= 50_000:
            break
    assert seen >= 50_000
