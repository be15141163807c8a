"""A tiny character-level Transformer on local text, sized for experiments on one CPU core.

    python benchmarks/tiny_transformer.py --rate 0.005 --steps 1500

The text is the source of Python's standard library unless a file is named. `train` runs a whole
schedule; `Transformer`, `batches`, `loss` and `adamw` are the parts, for other loops.
"""

import argparse
import functools
import math
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

ALPHABET = 96  # printable ASCII, and one code for the newline and everything else
CONTEXT = 32
HEAD_WIDTH = 16
VALIDATION_WINDOWS = 256

Batch = tuple[torch.Tensor, torch.Tensor]


class History(NamedTuple):
    """`validation[i]` is the loss after `steps[i]` updates; `training[t]` is update t's batch."""

    steps: np.ndarray
    validation: np.ndarray
    training: np.ndarray


class Block(nn.Module):
    def __init__(self, width: int, post_norm: bool) -> None:
        super().__init__()
        self.post_norm = post_norm
        self.heads = max(1, width // HEAD_WIDTH)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width, bias=False),
            nn.ReLU(),
            nn.Linear(4 * width, width, bias=False),
        )
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def attend(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.query_key_value(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.mix(attended.transpose(1, 2).flatten(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer, norm in zip((self.attend, self.feed_forward), self.norms, strict=True):
            x = norm(x + layer(x)) if self.post_norm else x + layer(norm(x))
        return x


class Transformer(nn.Module):
    """A decoder that maps characters (batch, CONTEXT) to logits of the next character."""

    def __init__(self, width: int = 48, depth: int = 2, post_norm: bool = False) -> None:
        super().__init__()
        self.characters = nn.Embedding(ALPHABET, width)
        nn.init.normal_(self.characters.weight, std=0.2)
        self.positions = nn.Parameter(0.2 * torch.randn(CONTEXT, width))
        self.blocks = nn.Sequential(*(Block(width, post_norm) for _ in range(depth)))
        self.norm = nn.Identity() if post_norm else nn.LayerNorm(width)
        self.logits = nn.Linear(width, ALPHABET)

    def forward(self, characters: torch.Tensor) -> torch.Tensor:
        return self.logits(self.norm(self.blocks(self.characters(characters) + self.positions)))


@functools.cache
def _windows(text: Path | None) -> tuple[torch.Tensor, torch.Tensor]:
    """Cut the text into disjoint windows, and split them into training and validation."""
    files = [text] if text else sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    raw = np.frombuffer(b"".join(file.read_bytes() for file in files), dtype=np.uint8)
    codes = np.where((raw >= 32) & (raw < 127), raw - 31, 0).astype(np.int64)
    whole = len(codes) // (CONTEXT + 1) * (CONTEXT + 1)
    windows = np.random.default_rng(0).permutation(codes[:whole].reshape(-1, CONTEXT + 1))
    if len(windows) < 4 * VALIDATION_WINDOWS:
        raise ValueError(f"{text} is too short: give at least 40 kB of text.")
    shuffled = torch.from_numpy(windows)
    return shuffled[VALIDATION_WINDOWS:], shuffled[:VALIDATION_WINDOWS]


def batches(seed: int = 0, batch_size: int = 16, text: Path | None = None) -> Iterator[Batch]:
    """Endless (inputs, targets). No window comes twice until the text is used up."""
    windows = _windows(text)[0]
    generator = torch.Generator().manual_seed(seed)
    while True:
        for rows in torch.randperm(len(windows), generator=generator).split(batch_size):
            yield windows[rows, :-1], windows[rows, 1:]


def validation_batch(text: Path | None = None) -> Batch:
    windows = _windows(text)[1]
    return windows[:, :-1], windows[:, 1:]


def loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy in nats per character."""
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def adamw(model: nn.Module, rate: float = 1e-3, beta2: float = 0.95) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        model.parameters(), lr=rate, betas=(0.9, beta2), weight_decay=0.1, fused=True
    )


def train(
    schedule: Callable[[int], float],
    steps: int,
    seed: int = 0,
    *,
    width: int = 48,
    depth: int = 2,
    post_norm: bool = False,
    batch_size: int = 16,
    beta2: float = 0.95,
    validate_every: int = 25,
    text: Path | None = None,
) -> History:
    """Train with AdamW at `schedule(t)`. After a loss that is not finite, the rest is NaN."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model = Transformer(width, depth, post_norm)
    optimizer = adamw(model, beta2=beta2)
    held_inputs, held_targets = validation_batch(text)
    measured = [*range(validate_every, steps, validate_every), steps]
    validation = dict.fromkeys(measured, math.nan)
    training = np.full(steps, math.nan)
    for step, (inputs, targets) in zip(range(steps), batches(seed, batch_size, text), strict=False):
        optimizer.param_groups[0]["lr"] = float(schedule(step))
        batch_loss = loss(model(inputs), targets)
        training[step] = batch_loss.item()
        if not math.isfinite(training[step]):
            break
        optimizer.zero_grad()
        batch_loss.backward()
        optimizer.step()
        if step + 1 in validation:
            with torch.inference_mode():
                validation[step + 1] = loss(model(held_inputs), held_targets).item()
    return History(np.array(measured), np.array(list(validation.values())), training)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the tiny Transformer at a constant rate.")
    parser.add_argument("--rate", type=float, default=5e-3)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--text", type=Path, help="a text file to train on")
    arguments = parser.parse_args()
    started = time.process_time()
    history = train(lambda _: arguments.rate, arguments.steps, text=arguments.text)
    seconds = time.process_time() - started
    print(f"validation loss {history.validation[-1]:.4f} in {seconds:.1f} CPU seconds")
