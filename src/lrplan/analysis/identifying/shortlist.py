"""Narrow the many pairs of a warmup and a body down to the few worth rounding."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import product
from math import log2

import numpy as np

from lrplan.analysis.checking.logged import Logged
from lrplan.analysis.checking.tracking import EARLY_SKIPS, OFFSETS, STEPS_PER_SKIP
from lrplan.analysis.identifying.fitting import FormFit, fit, rounded
from lrplan.analysis.identifying.forms import RISES, Body, Form, Rise
from lrplan.analysis.identifying.guesses import bodies
from lrplan.analysis.identifying.spelling import cost, roundest
from lrplan.analysis.identifying.views import View

_HOPELESS = 100
"""An error of so many times the allowance, which no rounding will bring near."""
_PLAINEST = ("constant", "linear", "cosine")


def likely_fits(view: View, sample: Logged, families: Collection[str] = ()) -> list[FormFit]:
    """Pick bodies by the entries after the top, then warmups by all, then fit each at each lag."""
    # The default warmup, (t + 1) / W, has no spelling in stairs.
    rises = [rise for rise in RISES if view.stretch == 1 or not rise.ahead]
    after = sample[int(np.searchsorted(sample.steps, view.logged.steps[view.top], "right")) :]
    after = after if view.top and len(after) > 4 else sample
    fits = [
        _fit_all(form, start, after if "warmup" in start else sample)
        for body in bodies(view.logged, view.top)
        if not families or body.family in families
        for form, start in _starts(body, view, rises[:1])
    ]
    if view.top:
        fits = [
            _fit_all(form, start, sample)
            for first in _best_of(fits, 5)
            for form, start in _starts(_refined(first), view, rises)
        ]
    at_each_lag = []
    for best in _best_of(fits, 10):
        free = [name for name in best.values if name != "lag"]
        for lag in sorted({*OFFSETS, round(best.values["lag"])}) if view.stretch == 1 else [0]:
            at_each_lag.append(fit(best.form, {**best.values, "lag": max(lag, -1)}, free, sample))
    return _best_of(at_each_lag, 18)


def crowded_out(fits: list[FormFit], view: View, sample: Logged) -> list[FormFit]:
    """A stable phase can bend to an early skip, and so keep the plain decays off the shortlist."""
    families = {each.form.body.family for each in fits}
    if "wsd" in families and families.isdisjoint(_PLAINEST):
        return likely_fits(view, sample, _PLAINEST)
    return []


def without_unseen_warmup(whole: FormFit, sample: Logged) -> Iterator[FormFit]:
    """Skips before the first entry look like a short warmup, with a total that much less round."""
    warmup, total = (round(whole.values.get(name, 0)) for name in ("warmup", "total"))
    if 0 < warmup < min(sample.steps[0], EARLY_SKIPS, total) and cost(total - warmup) < cost(total):
        yield whole._replace(values={**whole.values, "warmup": 0.0, "total": float(total - warmup)})


def with_total(fits: list[FormFit], total: int, sample: Logged) -> Iterator[FormFit]:
    """Given the total, a lag shows even where the rate only falls."""
    leaders = _leaders([each for each in fits if "total" in each.values], 6)
    # A line that heads for 0 after the total is also one that ends on a floor there.
    floors = [each for each in leaders[:2] if each.values["total"] > total]
    leaders += [each._replace(values={"end": sample.peak / 10, **each.values}) for each in floors]
    for near in leaders:
        free = near.values.keys() - {"total"}
        pinned = fit(near.form, {**near.values, "total": float(total)}, sorted(free), sample)
        for lag in {max(round(pinned.values["lag"]), -1), 0, 1}:
            at_lag = fit(near.form, {**pinned.values, "lag": lag}, sorted(free - {"lag"}), sample)
            if at_lag.error > _HOPELESS:
                continue
            whole = rounded(at_lag, sample, loosely=not at_lag.within_rounding, pinned=["total"])
            yield whole
            # Skips between two entries pull the warmup a little off.
            if "warmup" in whole.values and not whole.within_rounding:
                for change in (-2, -1, 1, 2):
                    warmup = max(whole.values["warmup"] + change, 0)
                    yield whole._replace(values={**whole.values, "warmup": warmup})


def _leaders(fits: list[FormFit], count: int) -> list[FormFit]:
    """The first fit of each form."""
    firsts: dict[object, FormFit] = {}
    for each in fits:
        firsts.setdefault((each.form.body.family, each.form.rise, len(each.values)), each)
    return [*firsts.values()][:count]


def neighbours(fits: list[FormFit], sample: Logged) -> Iterator[FormFit]:
    """Skipped updates make the lengths look longer, so try shorter and rounder ones too."""
    last = int(sample.steps[-1])
    for near in (rounded(leader, sample, loosely=True) for leader in _leaders(fits, 4)):
        choices = []
        for name in near.values.keys() & {"warmup", "total", "period"}:
            length = round(near.values[name])
            slack = min(EARLY_SKIPS, length // 10) + 2 * length // STEPS_PER_SKIP
            lengths = {*range(length - 2, length + 2), roundest(length - slack - 1, length + 1)}
            lengths |= {last, last + 1} if abs(length - last) <= slack else set()
            choices.append([(name, float(n)) for n in sorted(lengths) if n > 0])
        for changes in product(*choices):
            yield near._replace(values={**near.values, **dict(changes)})


def _refined(first: FormFit) -> Body:
    """The body with what the entries after the top have shown, which is all but its peak."""
    body = first.form.body
    shown = {name: first.values[name] for name in body.guess if name != "peak"}
    return body._replace(guess={**body.guess, **shown})


def _starts(body: Body, view: View, rises: list[Rise]) -> Iterator[tuple[Form, dict[str, float]]]:
    logged, top = view.logged, view.top
    start, first = {**body.guess, "lag": 0.0}, float(logged.steps[0])
    if not top or body.family == "cyclic" or body.guess.get("rate", 0) < 0:
        yield Form(body, Rise(), view.window), start
        # A warmup that ended before the first entry still moves what follows it.
        if not top and first > 1 and body.family not in ("constant", "staircase", "wsd"):
            others = [Rise(ahead=False)] if body.family == "inverse_sqrt" else []
            for rise in (rises[0], *others):
                yield Form(body, rise, view.window), {**start, "warmup": first / 2}
        return
    start["warmup"] = (logged.steps[top - 1] + 3 * logged.steps[top]) / 4 + 0.5
    if body.family == "overlaid":
        yield Form(body, Rise(ahead=False), view.window), {**start, "warmup_from": logged.rates[0]}
        return
    for rise in rises:
        shaped = {**start, "warmup_shape": 1.5} if rise.shape == "power" else start
        if rise.shape != "geometric":
            yield Form(body, rise, view.window), shaped
        if not rise.ahead and len(rises) > 1:
            low = max(logged.rates[0] / 2, 1e-6 * logged.peak)
            yield Form(body, rise, view.window), {**shaped, "warmup_from": low}


def _fit_all(form: Form, start: dict[str, float], logged: Logged) -> FormFit:
    # Only a rise shows the lag. Anywhere else the other parameters make up for it.
    rising = "warmup" in start and logged.steps[0] < start["warmup"]
    straight = "warmup_from" in start and form.rise.shape in ("linear", "geometric")
    family = form.body.family
    seen = (
        (rising and not straight)
        or family == "cyclic"
        or (family in ("inverse_sqrt", "overlaid") and "warmup" in start)
    )
    return fit(form, start, [name for name in start if seen or name != "lag"], logged)


def _best_of(fits: list[FormFit], count: int) -> list[FormFit]:
    """Of those nearly as good as the best, the simplest few and the very best."""

    def demerit(fit: FormFit) -> float:
        unusual = (fit.form.rise.shape != "linear") + min(abs(fit.values["lag"] - 0.5) / 4, 2)
        return log2(fit.error + 0.01) + 2 * len(fit.values) + unusual

    least = min(fit.error for fit in fits)
    good = [fit for fit in fits if fit.within_rounding or fit.error <= 4 * least + 0.05]
    simplest = sorted(good, key=demerit)[:count]
    closest = min(good, key=lambda fit: fit.error)
    return simplest if any(closest is fit for fit in simplest) else [*simplest, closest]
