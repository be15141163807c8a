"""What the families share: their help, and the decorator that adds it."""

from __future__ import annotations

from inspect import cleandoc, unwrap

from lrplan.core.schedule import F, builder

_ARGUMENTS = {
    "warmup": "The length of the rise to the peak. It counts toward `total`.",
    "warmup_from": (
        "The level that the warmup starts at. By default update `t` has\n"
        "        `peak * (t + 1) / warmup`, so that none is spent at rate 0. With\n"
        "        `warmup_from=0` it has `peak * t / warmup`, as in most other libraries."
    ),
    "warmup_shape": 'How the warmup bends: "linear", "cosine", "sqrt", "log" or a power.',
    "end": "The level at the end of the decay.",
    "total": (
        "The length of the whole schedule. By default it is the run's, which comes\n"
        "        from `.bind(steps=...)` or from the trainer."
    ),
    "round_period": (
        'Round a period such as "25%" to whole steps, so that all are\n'
        "        equally long. By default each one's end is rounded, so that they do not drift."
    ),
}
_UNITS = """\
A length is whole steps (500, 1e5, "100k") or has a unit: "1%" of the run, "5ep",
"2B tok", "1M samples", or a time such as "90s", "30min" or "2h". `.bind()` supplies
the facts that turn units into steps. A level is a rate, or a share of the peak: "10%".
"""


def family(function: F) -> F:
    """Make a builder, with the shared arguments and the units explained in its help."""
    return explained(builder(function))


def explained(function: F) -> F:
    names = unwrap(function).__annotations__
    lines = "".join(f"    {name}: {_ARGUMENTS[name]}\n" for name in names if name in _ARGUMENTS)
    sections = [cleandoc(function.__doc__ or "") + "\n", lines and f"Args:\n{lines}", _UNITS]
    function.__doc__ = "\n".join(filter(None, sections))
    return function
