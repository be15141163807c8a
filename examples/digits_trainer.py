"""The transformers Trainer. The schedule takes its length from the training arguments."""

import torch
from digits_pytorch import accuracy, digits, network
from transformers import Trainer, TrainingArguments

import lrplan as lp


class Digits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network()

    def forward(self, images, labels):
        return {"loss": torch.nn.functional.cross_entropy(self.network(images), labels)}


torch.manual_seed(0)
batches, test_images, test_labels = digits()
rows = [{"images": images, "labels": label} for images, label in batches.dataset]
model = Digits()
arguments = TrainingArguments(
    "out/digits", num_train_epochs=15, per_device_train_batch_size=64, logging_steps=25
)
trainer = Trainer(model, arguments, train_dataset=rows)
lp.transformers.attach(trainer, lp.wsd(2e-2, warmup="1ep", decay="30%"))
trainer.train()
print(f"held-out accuracy: {accuracy(model.network.cpu()(test_images), test_labels):.1%}")
