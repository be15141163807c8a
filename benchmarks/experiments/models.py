"""Small models and the optimizers that train them."""

import copy
from functools import cache, partial
from itertools import pairwise

import torch
from torch import nn, optim

from benchmarks.experiments.datasets import PACKAGES, PIXELS, SIDE
from benchmarks.tiny_transformer import ALPHABET

OPTIMIZERS = {
    "SGD": partial(optim.SGD, fused=True),
    "momentum": partial(optim.SGD, momentum=0.9, weight_decay=1e-4, fused=True),
    "Nesterov": partial(optim.SGD, momentum=0.9, nesterov=True, weight_decay=5e-4),
    "Adam": partial(optim.Adam, fused=True),
    "AdamW": partial(optim.AdamW, betas=(0.9, 0.95), weight_decay=0.1, fused=True),
    "fine-tuning AdamW": partial(optim.AdamW, weight_decay=0.01, fused=True),
    "NAdam": optim.NAdam,
    "RMSprop": optim.RMSprop,
    "Adagrad": optim.Adagrad,
}


def mlp(*widths: int, between=lambda width: [nn.ReLU()]) -> nn.Sequential:
    """Linear layers of these widths, with the layers of `between(width)` after each hidden one."""
    hidden = [[nn.Linear(a, b), *between(b)] for a, b in pairwise(widths[:-1])]
    return nn.Sequential(*(layer for group in hidden for layer in group), nn.Linear(*widths[-2:]))


def cnn(first: int, second: int, norm=nn.Identity) -> nn.Sequential:
    return nn.Sequential(
        nn.Unflatten(1, (1, SIDE, SIDE)),
        *(nn.Conv2d(1, first, 3, 2, 1), norm(first), nn.ReLU()),
        *(nn.Conv2d(first, second, 3, 2, 1), norm(second), nn.ReLU()),
        nn.Flatten(),
        nn.Linear(16 * second, 10),
    )


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def residual_mlp(width: int, depth: int, norm) -> nn.Sequential:
    blocks = (Residual(norm(width), mlp(width, width, width)) for _ in range(depth))
    return nn.Sequential(nn.Linear(PIXELS, width), *blocks, norm(width), nn.Linear(width, 10))


class RowReader(nn.Module):
    """A recurrent net that reads an image two rows at a time."""

    def __init__(self, kind: type[nn.RNNBase], width: int) -> None:
        super().__init__()
        self.recurrent = kind(2 * SIDE, width, batch_first=True)
        self.logits = nn.Linear(width, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.logits(self.recurrent(images.view(len(images), -1, 2 * SIDE))[0][:, -1])


class CharacterLSTM(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(ALPHABET, width)
        self.recurrent = nn.LSTM(width, width, batch_first=True)
        self.logits = nn.Linear(width, ALPHABET)

    def forward(self, characters: torch.Tensor) -> torch.Tensor:
        return self.logits(self.recurrent(self.characters(characters))[0])


class Factors(nn.Module):
    """A matrix's entry, as the product of a vector for its row and one for its column."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.1 * torch.randn(200, rank))

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        return self.vectors[cells].prod(1).sum(1)


@cache
def _pretrained(name: str) -> nn.Module:
    from transformers import AutoModel

    model = AutoModel.from_pretrained(name, num_hidden_layers=2, add_pooling_layer=False)
    model.embeddings.requires_grad_(False)
    return model.train()


class PretrainedClassifier(nn.Module):
    """The first two layers of a pretrained encoder under a new head. Its embeddings are frozen."""

    def __init__(self, name: str) -> None:
        super().__init__()
        body = _pretrained(name)
        self.body = copy.deepcopy(body, {id(body.embeddings): body.embeddings})
        self.logits = nn.Linear(self.body.config.hidden_size, len(PACKAGES))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        present = tokens != 0
        states = self.body(tokens, attention_mask=present).last_hidden_state
        return self.logits((states * present[..., None]).sum(1) / present.sum(1, keepdim=True))
