"""One schedule, trained in each framework. As a script, it runs one of them and saves its rates.

The model is one weight whose gradient is always -1, so it moves by exactly the rate in use.
Each run has 4 epochs of 12 batches, 2 to an update. Unbroken, it saves after each of STOPS.
Each function returns the rates of its updates, from `stop` on.
"""

import json
import os
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

import lrplan as lp

PLAN = lp.cosine(0.5, warmup="1ep", end="10%")
BOUND = PLAN.bind(steps=24, steps_per_epoch=6)
STOPS = (3, 6, 15)  # in the warmup, on its boundary, in the decay
ACCUMULATION = 2


def moves(positions):
    return [after - before for before, after in pairwise(positions)]


def torch_model():
    import torch

    model = torch.nn.Linear(1, 1, bias=False, dtype=torch.float64)
    torch.nn.init.zeros_(model.weight)
    return model, torch.ones(1, 1, dtype=torch.float64)


def pytorch(folder, stop=0):
    import torch

    model, x = torch_model()
    wrapped = model
    if "WORLD_SIZE" in os.environ:
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group("gloo")
        wrapped = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters())
    if stop:
        optimizer.load_state_dict(torch.load(folder / f"pytorch-{stop}.pt", weights_only=True))
    scheduler, positions = lp.torch.Scheduler(optimizer, BOUND), [0.0]
    for step in range(stop + 1, 25):
        for _ in range(ACCUMULATION):
            (-wrapped(x).sum() / ACCUMULATION).backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        positions.append(model.weight.item())
        if not stop and step in STOPS and os.environ.get("RANK", "0") == "0":
            torch.save(optimizer.state_dict(), folder / f"pytorch-{step}.pt")
    return moves(positions)


def accelerate(folder, stop=0):
    import torch
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATION)
    assert accelerator.num_processes == int(os.environ.get("WORLD_SIZE", 1))
    model, x = torch_model()
    optimizer = torch.optim.SGD(model.parameters())
    wrapped, optimizer, scheduler = accelerator.prepare(
        model, optimizer, lp.torch.Scheduler(optimizer, BOUND)
    )
    if stop:
        accelerator.load_state(folder / f"accelerate-{stop}")
    positions = [model.weight.item()]
    for _ in range(ACCUMULATION * (24 - stop)):
        with accelerator.accumulate(wrapped):
            accelerator.backward(-wrapped(x).sum())
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            positions.append(model.weight.item())
            if not stop and len(positions) - 1 in STOPS:
                accelerator.save_state(folder / f"accelerate-{len(positions) - 1}")
    return moves(positions)


def lightning(folder, stop=0, dataset=range(12), **trainer_options):
    import lightning as pl
    import torch

    positions = []

    class Module(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.x = torch_model()

        def training_step(self, batch):
            return -self.model(self.x).sum()

        def on_before_optimizer_step(self, optimizer):
            positions.append(self.model.weight.item())

        def configure_optimizers(self):
            return lp.lightning.configure(self, torch.optim.SGD(self.parameters()), PLAN)

    saver = pl.pytorch.callbacks.ModelCheckpoint(
        folder / f"from-{stop}", "{step}", save_top_k=-1, every_n_train_steps=3
    )
    trainer = pl.Trainer(
        **{"max_epochs": 4, **trainer_options},
        accumulate_grad_batches=ACCUMULATION,
        accelerator="cpu",
        callbacks=saver,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module, data = Module(), torch.utils.data.DataLoader(dataset)
    trainer.fit(module, data, ckpt_path=folder / f"from-0/step={stop}.ckpt" if stop else None)
    return moves([*positions, module.model.weight.item()])


def transformers(folder, stop=0):
    from trainer_runs import make_trainer, samples

    trainer, moved = make_trainer(
        folder / f"from-{stop}",
        data=samples(12),
        num_train_epochs=4,
        gradient_accumulation_steps=ACCUMULATION,
        optim="adamw_torch",  # it moves by its rate, whether the gradients are summed or averaged
        adam_epsilon=1e-12,
        save_steps=3,
    )
    lp.transformers.attach(trainer, PLAN)
    trainer.train(str(folder / f"from-0/checkpoint-{stop}") if stop else None)
    return moved.of()


def optax(folder, stop=0):
    import jax
    import optax

    optimizer = optax.MultiSteps(optax.sgd(BOUND), ACCUMULATION)
    state, update, rates = optimizer.init(0.0), jax.jit(optimizer.update), []
    if stop:
        saved = np.load(folder / f"optax-{stop}.npz")
        state = jax.tree.unflatten(jax.tree.structure(state), saved.values())
    for step in range(stop + 1, 25):
        for _ in range(ACCUMULATION):
            move, state = update(-1.0, state)
        rates.append(float(move))
        if not stop and step in STOPS:
            np.savez(folder / f"optax-{step}.npz", *jax.tree.leaves(state))
    return rates


def keras_model(rate):
    import keras

    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile(keras.optimizers.SGD(rate, gradient_accumulation_steps=ACCUMULATION), "mae")
    return model


def keras_fit(model, callbacks, batches=12, on_update=None, **options):
    import keras

    positions = [model.get_weights()[0].item()]

    class Recorder(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if int(self.model.optimizer._iterations.numpy()) % ACCUMULATION == 0:
                positions.append(self.model.get_weights()[0].item())
                if on_update:
                    on_update(len(positions) - 1)

    x, far = np.ones((batches, 1)), np.full((batches, 1), 1e3)
    model.fit(x, far, batch_size=1, verbose=0, callbacks=[*callbacks, Recorder()], **options)
    return moves(positions)


def keras(folder, stop=0):
    import keras

    import lrplan.keras

    if stop:
        model = keras.saving.load_model(folder / f"keras-{stop}.keras")
        return keras_fit(model, [], batches=ACCUMULATION * (24 - stop))
    model = keras_model(lrplan.keras.Schedule(PLAN))

    def save(step):
        if step in STOPS:
            model.save(folder / f"keras-{step}.keras")

    return keras_fit(model, [lrplan.keras.FromFit()], on_update=save, epochs=4)


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    folder, names, stops = Path(sys.argv[1]), sys.argv[2].split(","), json.loads(sys.argv[3])
    found = {name: [globals()[name](folder, stop) for stop in stops] for name in names}
    if "WORLD_SIZE" in os.environ:
        import torch

        found["processes"] = torch.distributed.get_world_size()
        torch.distributed.destroy_process_group()
    (folder / f"rates-{os.environ.get('RANK', 0)}.json").write_text(json.dumps(found))
