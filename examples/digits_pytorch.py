"""Train a small network on scikit-learn's digits, with warmup and cosine decay."""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import lrplan as lp


def digits():
    """Training batches, and held-out images with their labels."""
    images, labels = load_digits(return_X_y=True)
    parts = train_test_split(images / 16, labels, test_size=0.2, random_state=0, stratify=labels)
    train_x, test_x, train_y, test_y = map(torch.tensor, parts)
    batches = DataLoader(TensorDataset(train_x.float(), train_y), batch_size=64, shuffle=True)
    return batches, test_x.float(), test_y


def network():
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))


def train(model, optimizer, scheduler, batches, epochs):
    for _ in range(epochs):
        for images, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            scheduler.step()


def accuracy(scores, labels):
    return (scores.argmax(dim=1) == labels).float().mean().item()


if __name__ == "__main__":
    torch.manual_seed(0)
    batches, test_images, test_labels = digits()
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = lp.cosine(2e-2, warmup="2ep", total="40ep").bind(steps_per_epoch=len(batches))
    train(model, optimizer, lp.torch.Scheduler(optimizer, schedule), batches, epochs=40)
    print(f"held-out accuracy: {accuracy(model(test_images), test_labels):.1%}")
