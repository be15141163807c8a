"""Trouble in a loss curve: spikes and divergence, told from the harmless bump after a drop."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_FEWEST = 4
_WINDOW = 40
_SIGMAS = 6
_LEAST_RISE = 0.05


class LossEvent(NamedTuple):
    kind: str
    """One of spike, divergence and bump."""
    step: int
    text: str


def loss_events(
    steps: ArrayLike,
    losses: ArrayLike,
    rate_steps: ArrayLike = (),
    rates: ArrayLike = (),
    *,
    unit: str = "step",
) -> list[LossEvent]:
    """What went wrong with the loss, in the order of the steps.

    >>> [event.kind for event in loss_events(range(9), [3, 2.9, 2.8, 2.7, 2.6, 9, 2.5, 2.4, 2.3])]
    ['spike']
    """
    at, loss = np.asarray(steps, np.int64), np.asarray(losses, np.float64)
    finite = np.abs(loss) < 1e100
    stop = int(np.flatnonzero(finite)[-1]) + 1 if finite.any() else 0
    logged = np.asarray(rate_steps, np.float64), np.asarray(rates, np.float64)
    events = _rises(at[finite], loss[finite], logged)
    if gaps := np.count_nonzero(~finite[:stop]):
        step = int(at[finite.argmin()])
        more = f" and {gaps - 1:,} more times" if gaps > 1 else ""
        text = f"Loss spike: it was not finite at step {step:,}{more}, and came back."
        events.append(LossEvent("spike", step, text))
    if stop < len(loss):
        text = f"The run diverged: the loss is not finite from step {at[stop]:,} on."
        events = [event for event in events if event.kind != "divergence"]
        events.append(LossEvent("divergence", int(at[stop]), text))
    events = [event._replace(text=event.text.replace("step", unit)) for event in events]
    return sorted(events, key=lambda event: event.step)


def _follows_drop(steps: Floats, rates: Floats, since: int, step: int) -> bool:
    """Whether the rate fell in one go between `since` and `step`, and is still down."""
    start, stop = np.searchsorted(steps, [since, step])
    recent = rates[max(start - 1, 0) : stop + 2]
    falls = recent[1:] < 0.75 * recent[:-1]
    # The tail of a smooth decay falls by a large share too, but at every entry.
    sudden = falls & ~np.append(falls[1:], True) & ~np.append(False, falls[:-1])
    return bool(sudden.any() and recent[-1] < 0.75 * recent[sudden.argmax()])


def _rises(at: NDArray[np.int64], loss: Floats, rates: tuple[Floats, Floats]) -> list[LossEvent]:
    """Stretches where the loss stands well above the level and the noise that came before."""
    count = len(loss)
    if count <= _FEWEST:
        return []
    width = min(_WINDOW, max(_FEWEST, count // 8))
    stride = max(1, count // 20_000)
    windows = sliding_window_view(loss[:-1], width)[::stride]
    before = np.arange(count - width) // stride
    level = np.median(windows, axis=1)[before]
    # For Gaussian noise, the median jump between neighbours is 0.95 standard deviations.
    local = np.median(np.abs(np.diff(windows, axis=1)), axis=1)
    noise = _noise(width, local)[before]
    margin = np.maximum(_SIGMAS * noise, _LEAST_RISE * np.abs(level))
    events: list[LossEvent] = []
    done = 0
    for start in np.flatnonzero(loss[width:] - level > margin).tolist():
        if start + width < done or len(events) >= 1000:
            continue
        base, first = float(level[start]), start + width
        done = _recovery(loss, first, base + margin[start] / 3)
        top, step = float(loss[first:done].max()), int(at[first])
        rise = f"from {base:.4g} to {top:.4g}"
        after_drop = _follows_drop(*rates, int(at[max(first - max(width // 2, 3), 0)]), step)
        if after_drop and done < count and top - base <= abs(base):
            text = f"The bump in the loss at step {step:,} follows a drop of the rate: harmless."
            events.append(LossEvent("bump", step, text))
        elif done == count and count - first >= 3 and _has_diverged(loss, base):
            text = f"The run diverged: the loss rose {rise} from step {step:,} on, and stayed high."
            events.append(LossEvent("divergence", step, text))
        else:
            events.append(LossEvent("spike", step, f"Loss spike at step {step:,}: {rise}."))
    if not any(event.kind == "divergence" for event in events):
        # A slow climb never stands out from the entries just before it.
        lowest = int(level.argmin())
        climb = np.median(loss[-width:]) - level[lowest]
        if climb > _SIGMAS * noise[lowest] and _has_diverged(loss, float(level[lowest])):
            step = int(at[lowest + width // 2])
            text = f"The run diverged: the loss has been climbing since step {step:,}."
            events = [event for event in events if event.step < step]
            events.append(LossEvent("divergence", step, text))
    return events


def _noise(width: int, local: Floats) -> Floats:
    """A short window can be quiet by chance, so it counts as no quieter than its neighbours."""
    reach = min(len(local), 4 * width) | 1
    padded = np.pad(local, reach // 2, mode="reflect")
    return np.maximum(local, np.median(sliding_window_view(padded, reach), axis=1))


def _recovery(loss: Floats, start: int, normal: float) -> int:
    """The first entry from `start` that is back at `normal`, or the length if none is."""
    size = 64
    while start < len(loss):
        back = loss[start : start + size] <= normal
        if back.any():
            return start + int(back.argmax())
        start, size = start + size, size * 4
    return len(loss)


def _has_diverged(loss: Floats, best: float) -> bool:
    """Whether the run ends having given back much of what it had gained."""
    lost = float(np.median(loss[-3:])) - best
    return lost > 0.25 * abs(best) and lost > 0.25 * (float(np.median(loss[:3])) - best)
