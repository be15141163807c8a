"""Keep the weights at the end of each restart cycle, and let them vote."""

import copy

import torch
from digits_pytorch import accuracy, digits, network, train

import lrplan as lp

torch.manual_seed(0)
batches, test_images, test_labels = digits()
model, snapshots = network(), []
optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=1e-4)
schedule = lp.restarts(0.3, period="8ep", total="40ep").bind(steps_per_epoch=len(batches))
scheduler = lp.torch.Scheduler(
    optimizer, schedule, on_cycle_end=lambda step: snapshots.append(copy.deepcopy(model))
)
train(model, optimizer, scheduler, batches, epochs=40)

votes = [snapshot(test_images).softmax(dim=1) for snapshot in snapshots]
for step, vote in zip(schedule.cycle_ends(), votes, strict=True):
    print(f"snapshot at step {step}: {accuracy(vote, test_labels):.1%}")
print(f"held-out accuracy: {accuracy(sum(votes), test_labels):.1%}")
