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

# A loss scaler starts too high and halves at each skip, some 16 to 32 times at worst. From then
# on it tries doubling every 1,000 or 2,000 steps, and a rough patch costs it a few more.
SETTLES_BY = 100
EARLY_SKIPS = 48
LATE_SKIPS = 16
STEPS_PER_SKIP = 200
_MOST_SKIPS = 20_000


def most_skips(steps: int) -> int:
    """How many of so many updates mixed precision may have skipped."""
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
    rates: Rates, logged: Logged, offsets: tuple[int, ...] = OFFSETS, may_skip: bool = True
) -> Track:
    """The track that needs the fewest skips, or else the one that gets furthest."""
    tracks = []
    attempts = [(offset, False) for offset in offsets]
    attempts += [(offset, True) for offset in sorted(offsets, reverse=True) if may_skip]
    for offset, skips in attempts:
        track = _follow(rates, logged, offset, skips)
        if track.complete and _skips_are_likely(track, rates, logged):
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


def _follow(rates: Rates, logged: Logged, offset: int, may_skip: bool) -> Track:
    steps, count = logged.steps, len(logged)
    # Under DeepSpeed, Trainer logs 0 until the first update that is not skipped.
    idle = int(np.argmax(logged.rates != 0))

    def match(entries: Ints, updates: Ints) -> NDArray[np.bool_]:
        error = np.abs(rates(np.maximum(updates, 0)) - logged.rates[entries])
        fits: NDArray[np.bool_] = (error <= logged.tolerance[entries]) | (
            (entries < idle) & (updates <= 0)
        )
        return fits

    def next_lag(entry: int, lag: int) -> int | None:
        step = int(steps[entry])
        most = min(offset + most_skips(step), _MOST_SKIPS, max(step, lag + 1))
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
            longer = next_lag(done, lag) if may_skip else None
            if longer is None:
                break
            lag, size = longer, 256
    return Track(offset, lags[:done], complete=done == count)


def _skips_are_likely(track: Track, rates: Rates, logged: Logged) -> bool:
    if not track.skipped:
        return True
    steps, lags, last_slip = logged.steps, track.lags, int(logged.steps[track.slips[-1]])
    updates = np.maximum(steps - lags, 1)
    here = rates(updates)
    if not ((rates(updates - 1) != here) & (rates(updates + 1) != here)).any():
        # With no slope to show them, skips look just like milestones that came late.
        return track.skipped <= 1 + last_slip // 100
    # Rounding can hide a skip until the rate has moved on, and a flat stretch until its end.
    clarity = np.abs(rates(updates + 1) - here) / (2 * logged.tolerance + 1e-300)
    seen = int(np.minimum(clarity, 1).argmax())
    settled = max(int(np.searchsorted(steps, SETTLES_BY, "right")) - 1, seen)
    late = int(lags[-1] - lags[settled])
    return late <= LATE_SKIPS + last_slip // STEPS_PER_SKIP and track.skipped <= 0.6 * steps[-1]
