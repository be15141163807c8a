"""MMEngine's Python configs give what MMEngine would make of them, and are never run."""

import numpy as np
import pytest
from peers import import_mmengine
from tool_runs import mmengine_rates

import lrplan as lp
from lrplan import importers

BASE = """
max_epochs = 12
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='SGD', lr=0.02, momentum=0.9))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.001, by_epoch=False, begin=0, end=50),
    dict(type='MultiStepLR', begin=0, end=max_epochs, milestones=[8, 11], gamma=0.1),
]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=max_epochs)
"""
INHERITS = "_base_ = ['./base.py']\n"
CHILDREN = {
    "nothing": INHERITS,
    "merged": INHERITS + "optim_wrapper = dict(optimizer=dict(lr=0.02 / 8 * 2))",
    "deleted": INHERITS
    + "optim_wrapper = dict(_delete_=True, optimizer=dict(type='AdamW', lr=1e-4))\n"
    "param_scheduler = [dict(type='PolyLR', power=0.9, eta_min=1e-6, by_epoch=False)]",
    "changed in place": INHERITS
    + "_base_.optim_wrapper.optimizer.lr = 0.5\n_base_.param_scheduler[1]['milestones'] = [3]",
    "templates": INHERITS + "n = 20\ntrain_cfg = dict(max_epochs=n)\n"
    "param_scheduler = [dict(type='CosineAnnealingLR', T_max={{_base_.max_epochs}}, begin=n // 4,"
    " end=int(n * 0.8), convert_to_iter_based=True), dict(type='LinearMomentum')]",
    "lazy": "from mmengine.config import read_base\nfrom mmengine.optim import StepLR\n"
    "with read_base():\n    from .base import *\n"
    "optim_wrapper.update(optimizer=dict(lr=0.3))\n"
    "param_scheduler = [dict(type=StepLR, step_size=5)]",
}


@pytest.mark.parametrize("name", CHILDREN)
def test_inheritance_agrees_with_mmengine(name, save):
    save("base.py", BASE)
    path = save("child.py", CHILDREN[name])
    real = import_mmengine().Config.fromfile(path)
    schedulers = [dict(each) for each in real.param_scheduler if "Momentum" not in str(each.type)]
    expected = mmengine_rates(
        schedulers, real.optim_wrapper.optimizer.lr, real.train_cfg.max_epochs, 10
    )
    for each in real.param_scheduler:  # a class cannot be dumped
        each.type = getattr(each.type, "__name__", each.type)
    for each in (path, save("dumped.py", real.pretty_text)):
        found = importers.convert(each, steps_per_epoch=10).schedule
        np.testing.assert_allclose(found.values(), expected, rtol=1e-9)


def test_the_usual_schedule_has_a_short_form(save):
    found = importers.convert(save("a.py", BASE), steps_per_epoch=10).schedule
    text = "multistep(0.02, milestones=[80, 110], warmup=49, warmup_from=2e-5, total=120)"
    assert found == lp.parse(text)


def test_the_rate_is_scaled_to_the_batch_if_that_is_on(save):
    scaled = "auto_scale_lr = dict(enable=True, base_batch_size=16)\n"
    path = save("a.py", BASE + scaled + "train_dataloader = dict(batch_size=2)")
    with pytest.raises(lp.ScheduleError, match="`world_size=`"):
        importers.convert(path, steps_per_epoch=10)
    assert importers.convert(path, steps_per_epoch=10, world_size=4).schedule.peak == 0.01


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (INHERITS + "param_scheduler = []", r"base\.py"),
        (BASE.replace("0.02", "compute()"), "line 3"),
        (BASE + "for each in param_scheduler:\n    each['end'] *= 2", "line 9"),
        (BASE + "param_scheduler.append(dict(type='ConstantLR'))", "line 9"),
        (BASE + "if big:\n    max_epochs = 3\ntrain_cfg = dict(max_epochs=max_epochs)", "line 9"),
        (BASE.replace("LinearLR", "mmdet.QuadraticWarmupLR"), "not one of MMEngine's own"),
        (BASE + "default_hooks = dict(param_scheduler=dict(type='YOLOv5ParamSchedulerHook'))",
         "YOLOv5"),
        ("lr_config = dict(policy='step')\noptimizer = dict(lr=0.1)", "no tool that lrplan knows"),
        ("_base_ = 'a.py'", "inherits from itself"),
        ("a = [0]\n" + "a = [a, a]\n" * 40, "1,000,000 values"),
        ("a = " + "-" * 100_000 + "1", "not valid Python|too deep"),
    ],
)  # fmt: skip
def test_what_cannot_be_known_is_refused(text, cause, save):
    with pytest.raises(lp.ScheduleError, match=cause):
        importers.convert(save("a.py", text), steps_per_epoch=10)


def test_a_config_is_never_run(save, tmp_path):
    mark = tmp_path / "ran"
    path = save("a.py", f"open({str(mark)!r}, 'w')\nx = open({str(mark)!r}, 'w')\n{BASE}")
    assert importers.convert(path, steps_per_epoch=10).schedule.peak == 0.02
    assert not mark.exists()
