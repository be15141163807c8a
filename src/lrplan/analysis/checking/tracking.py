"""Follow a log along a schedule, allowing for a logging offset and for skipped updates.

The entry at step N holds the rate of update N - lag. The lag starts as an offset of the logger,
and each update that mixed precision skips, without stepping the scheduler, adds one to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lrplan.analysis.checking.logged import Floats, Ints, Logged

Rates = Callable[[Ints], Floats]

OFFSETS = (0, 1, -1)

# A gradient scaler starts at 2^32 at most and halves at each skip, so it has about 32 to spend, and
# spends most of them at once. It earns another by doubling, after 1,000 or 2,000 good steps;
# DeepSpeed's hysteresis makes that two.
SETTLES_BY = 100
EARLY_SKIPS = 32
LATE_SKIPS = 12
BURST = 6
"""The most skips in `SETTLES_BY` steps, once the scale has settled."""
STEPS_PER_SKIP = 500
MOST_LOST = 0.1
"""A run that lost more than this share of its schedule did not follow it, whatever the cause."""
_MOST_SKIPS = 20_000


def most_skips(steps: int) -> int:
    """How many of so many updates a gradient scaler may have skipped."""
    return EARLY_SKIPS + steps // STEPS_PER_SKIP


@dataclass(frozen=True, eq=False)
class Track:
    offset: int
    lags: Ints
    """The least lag that explains each entry, up to the first that none does."""
    complete: bool

    @property
    def skipped(self) -> int:
        return int(self.lags[-1]) - self.offset if len(self.lags) else 0

    @property
    def slips(self) -> Ints:
        """The entries at which the lag grows."""
        return np.flatnonzero(np.diff(self.lags, prepend=self.offset))

    def all_lags(self, count: int) -> Ints:
        """A lag for each of `count` entries: the last one stays for those not explained."""
        rest = np.full(count - len(self.lags), self.offset + self.skipped)
        return np.concatenate([self.lags, rest])


def best_track(
    rates: Rates,
    logged: Logged,
    offsets: tuple[int, ...] = OFFSETS,
    skips: int | None = None,
    total: int | None = None,
) -> Track:
    """The track that needs the fewest skips, or else the one that gets furthest.

    `skips` is the most that may be skipped. By default it is what a scaler could do in a run of
    `total` steps.
    """
    tracks = []
    attempts: list[tuple[int, int | None]] = [(offset, 0) for offset in offsets]
    attempts += [(offset, skips) for offset in sorted(offsets, reverse=True) if skips != 0]
    for offset, allowed in attempts:
        track = _follow(rates, logged, offset, allowed)
        if track.complete and (allowed is not None or _scaler_could(track, rates, logged, total)):
            return track
        tracks.append(_without_last_slips(track, logged))
    return max(tracks, key=lambda track: len(track.lags) - 2 * len(track.slips))


def lag_notes(offset: int, skipped: int, unit: str = "step") -> Iterator[str]:
    if offset:
        held = "N - 1" if offset > 0 else "N + 1"
        yield f"Logging offset: the entry at {unit} N holds the rate s({held})."
    if skipped:
        updates = "1 update was" if skipped == 1 else f"{skipped:,} updates were"
        yield f"About {updates} skipped, as mixed precision does when gradients overflow."


def _without_last_slips(track: Track, logged: Logged) -> Track:
    """Cut a failed track back to where it last ran steadily: its last skips were the fault."""
    stop = len(track.lags)
    for slip in reversed(track.slips.tolist()):
        steady = stop - slip > 2 and logged.steps[stop - 1] - logged.steps[slip] >= 20
        if steady and not (track.complete and stop == len(track.lags)):
            break
        stop = slip
    return Track(track.offset, track.lags[:stop], complete=False)


def _follow(rates: Rates, logged: Logged, offset: int, skips: int | None) -> Track:
    steps, count = logged.steps, len(logged)
    # Under DeepSpeed, Trainer logs 0 until the first update that is not skipped.
    idle = int(np.argmax(logged.rates != 0)) if steps[0] else 0

    def match(entries: Ints, updates: Ints) -> NDArray[np.bool_]:
        error = np.abs(rates(np.maximum(updates, 0)) - logged.rates[entries])
        is_idle = (entries < idle) & (updates <= 0)
        fits: NDArray[np.bool_] = (error <= logged.tolerance[entries]) | is_idle
        return fits

    def next_lag(entry: int, lag: int) -> int | None:
        step = int(steps[entry])
        allowed = most_skips(step) if skips is None else skips
        most = min(offset + allowed, _MOST_SKIPS, max(step, lag + 1))
        size = 8
        while lag < most:
            tried = np.arange(lag + 1, min(lag + size, most) + 1)
            fits = match(np.array([entry]), step - tried)
            if fits.any():
                lag = int(tried[fits.argmax()])
                # A scheduler never goes back, so no earlier entry may have been further along.
                earlier = np.arange(max(entry - lag - 2, 0), entry)
                ahead = earlier[steps[earlier] - lags[earlier] > step - lag]
                return lag if match(ahead, np.full(len(ahead), step - lag)).all() else None
            lag, size = lag + size, size * 8
        return None

    lags = np.empty(count, np.int64)
    done, lag, size = 0, offset, 64
    while done < count:
        entries = np.arange(done, min(done + size, count))
        fits = match(entries, steps[entries] - lag)
        good = len(entries) if fits.all() else int(fits.argmin())
        lags[done : done + good] = lag
        done, size = done + good, min(size * 4, 2**16)
        if good < len(entries):
            longer = next_lag(done, lag)
            if longer is None:
                break
            lag, size = longer, 256
    return Track(offset, lags[:done], complete=done == count)


def _scaler_could(track: Track, rates: Rates, logged: Logged, total: int | None) -> bool:
    if not track.skipped:
        return True
    steps, lags, last_slip = logged.steps, track.lags, int(logged.steps[track.slips[-1]])
    if track.skipped > MOST_LOST * max(total or 0, steps[-1]):
        return False
    updates = np.maximum(steps - lags, 1)
    here = rates(updates)
    slope = np.minimum(np.abs(rates(updates + 1) - here), np.abs(rates(updates - 1) - here))
    # With no slope to show them, skips look just like milestones that came late.
    gained = np.diff(lags, prepend=track.offset)
    at_milestones = gained[(slope == 0) & (updates > 1)].sum()
    if at_milestones > last_slip // 100:
        return False
    if not slope.any():
        return True
    # Rounding can hide a skip until the rate has moved on, and a flat stretch until its end.
    clarity = np.minimum(slope / (2 * logged.tolerance + 1e-300), 1)
    first_settled = min(int(np.searchsorted(steps, SETTLES_BY)), len(steps) - 1)
    settled = max(first_settled, int(clarity.argmax()))
    if lags[-1] - lags[settled] > LATE_SKIPS + last_slip // STEPS_PER_SKIP:
        return False
    clear = settled + np.flatnonzero(clarity[settled:] == 1)
    before = clear[np.maximum(np.searchsorted(steps[clear], steps[clear] - SETTLES_BY) - 1, 0)]
    allowed = BURST + (steps[clear] - steps[before]) // SETTLES_BY
    return bool((lags[clear] - lags[before] <= allowed).all())
