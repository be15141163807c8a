"""Lightning. The schedule takes its length from the Trainer."""

import lightning as pl
import torch
from digits_pytorch import accuracy, digits, network

import lrplan as lp


class Digits(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = network()

    def training_step(self, batch):
        images, labels = batch
        return torch.nn.functional.cross_entropy(self.network(images), labels)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        return lp.lightning.configure(self, optimizer, lp.cosine(2e-2, warmup="1ep"))


torch.manual_seed(0)
batches, test_images, test_labels = digits()
model = Digits()
pl.Trainer(max_epochs=15, logger=False, enable_checkpointing=False).fit(model, batches)
print(f"held-out accuracy: {accuracy(model.network(test_images), test_labels):.1%}")
