"""Accelerate, with accumulation. It runs the same on one process or many."""

import math

import torch
from accelerate import Accelerator
from digits_pytorch import accuracy, digits, network

import lrplan as lp

torch.manual_seed(0)
accelerator = Accelerator(gradient_accumulation_steps=2)
batches, test_images, test_labels = digits()
model = network()
optimizer = torch.optim.AdamW(model.parameters())
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)

# The prepared loader holds this process's share, so this counts real updates.
updates_per_epoch = math.ceil(len(batches) / accelerator.gradient_accumulation_steps)
schedule = lp.wsd(2e-2, warmup="1ep", total="20ep").bind(steps_per_epoch=updates_per_epoch)
scheduler = accelerator.prepare(lp.torch.Scheduler(optimizer, schedule))

for _ in range(20):
    for images, labels in batches:
        with accelerator.accumulate(model):
            accelerator.backward(torch.nn.functional.cross_entropy(model(images), labels))
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()

scores = model(test_images.to(accelerator.device)).cpu()
accelerator.print(f"held-out accuracy: {accuracy(scores, test_labels):.1%}")
