"""Random schedules: every family, and compositions of them."""

from hypothesis import strategies as st

import lrplan as lp


@lp.shape
def smoothstep(done, left, xp):
    return left * left * (3 - 2 * left)


peaks = st.floats(1e-5, 2)
shares = st.integers(1, 40).map("{}%".format)
shapes = st.sampled_from(["linear", "cosine", "sqrt", "log", 0.5, 2, smoothstep])
periods = st.integers(2, 60)
percents = st.integers(4, 40).map("{}%".format)  # of 50 steps or more, so at least 2
gammas = st.floats(0.3, 1)
totals = st.integers(50, 400)
WARMUP = {
    "warmup": st.integers(0, 20) | shares,
    "warmup_from": st.none() | st.just(0) | shares,
    "warmup_shape": shapes,
}
END = {"end": st.just(0) | shares}
FAMILIES = {
    lp.constant: WARMUP,
    lp.step_decay: {"every": periods | percents, "gamma": gammas, **WARMUP},
    lp.multistep: {
        "milestones": st.lists(periods | shares, max_size=12),
        "gamma": gammas,
        **WARMUP,
    },
    lp.exponential: {"gamma": gammas, "every": periods, **WARMUP},
    lp.cosine: {**WARMUP, **END},
    lp.linear: {**WARMUP, **END},
    lp.polynomial: {"power": st.floats(0.2, 4), **WARMUP, **END},
    lp.restarts: {
        "period": periods | percents,
        "growth": st.sampled_from([1, 2, 3, 1.5]),
        "decay": gammas,
        **WARMUP,
        **END,
    },
    lp.inverse_sqrt: WARMUP,
    lp.inverse_time: {"timescale": periods, "power": st.floats(0.2, 2), **WARMUP},
    lp.one_cycle: {"rise": shares, "start": shares, "shape": shapes, **END},
    lp.wsd: {"decay": shares, "shape": shapes, **WARMUP, **END},
}
families = st.one_of(
    *(st.builds(family, peaks, total=totals, **kwargs) for family, kwargs in FAMILIES.items()),
    st.builds(lp.restarts, peaks, cycles=st.integers(1, 9), total=totals, **WARMUP),
    st.builds(lp.noam, st.integers(16, 1024), total=totals, **WARMUP),
    st.builds(lp.cyclic, shares, peaks, period=periods | percents, decay=gammas, total=totals),
    st.builds(lp.ramp, peaks, peaks, over=totals, shape=shapes | st.just("geometric")),
    st.dictionaries(st.integers(0, 300), peaks, min_size=2).map(
        lambda points: lp.interpolate(sorted(points), list(points.values()))
    ),
)


@st.composite
def _extended(draw, inner):
    s = draw(inner)
    at = draw(st.integers(0, s.total - 1))
    total = s.total + draw(totals)
    return s.extend(at=at, total=total, rewarm=draw(st.sampled_from([0, 0, 10])))


def _composed(inner):
    return st.one_of(
        st.lists(inner, min_size=1, max_size=5).map(lambda parts: lp.chain(*parts)),
        st.builds(lambda s, n: lp.chain(s, lp.hold(over=n), lp.ramp(to=0, over=n)), inner, periods),
        st.builds(lp.warmup, periods, then=inner),
        st.builds(lambda a, b: a * b, inner, inner | peaks),
        st.builds(lambda s, n: s.shift(n), inner, st.integers(-30, 30) | st.just(10_000)),
        st.builds(lambda s, n: s.repeat(n), inner, st.integers(1, 3)),
        st.builds(lambda s, low: s.clip(low=low, high="90%"), inner, shares),
        st.builds(lambda s, n: s.stairs(n), inner, periods),
        st.builds(lambda s, n: s.until(n), inner, totals),
        st.builds(lambda s, at, n: s.cooldown(at=at, over=n), inner, totals, periods),
        _extended(inner),
    )


schedules = st.recursive(families, _composed, max_leaves=4)
