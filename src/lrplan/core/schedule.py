"""The schedule: an immutable value, and a pure function of the step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import singledispatch, wraps
from itertools import takewhile
from typing import Annotated, Any, NoReturn, TypeVar, cast

from lrplan.core import anatomy, arguments, writing
from lrplan.core.arguments import (
    Average,
    Count,
    Flag,
    Kind,
    Length,
    Level,
    NonNegative,
    Offset,
    Period,
    Positive,
    Shape,
    StepCount,
)
from lrplan.core.calls import (
    BUILDERS,
    Builder,
    Call,
    Traits,
    build,
)
from lrplan.core.composition import facts_of, flattened, size_of, without_idle_bind
from lrplan.core.config_field import ConfigField
from lrplan.core.durations import RunFacts
from lrplan.core.engine import transforms
from lrplan.core.engine.changes import Cooldown
from lrplan.core.engine.curve import Curve, Phase
from lrplan.core.engine.extension import Extension
from lrplan.core.engine.layout import Context, CustomPlan, Plan
from lrplan.core.engine.pieces import Function
from lrplan.core.errors import Incomplete, MissingFact, ScheduleError, quoted
from lrplan.core.evaluation import RateFunction

_EVERY_STEP = 2_000_000

F = TypeVar("F", bound=Callable[..., "Schedule"])


def builder(function: F) -> F:
    """Have a function's arguments checked, its calls recorded, and the parser know its name."""
    return builder_with(Traits())(function)


def builder_with(traits: Traits, prefix: str = "") -> Callable[[F], F]:
    def register(function: F) -> F:
        name = prefix + function.__name__.lstrip("_")
        registered = BUILDERS[name] = Builder(name, function, traits)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Schedule:
            return registered(*args, **kwargs)

        return cast("F", call)

    return register


def from_plan(plan: Plan) -> Schedule:
    """What a builder's function returns. The builder then records the call in it."""
    schedule = object.__new__(Schedule)
    schedule._set(_plan=plan, _curve=None, _formulas=[])
    return schedule


class Schedule(RateFunction, ConfigField):
    """A learning rate for every update. `s(0)` is the rate of the first.

    Make one with a family such as `cosine`, or from its text form.

    >>> s = lp.cosine(0.1, warmup=5, total=100)
    >>> s(4), s.total, s.peak
    (0.1, 100, 0.1)
    >>> s == lp.Schedule("cosine(0.1, warmup=5, total=100)")
    True
    """

    __array_ufunc__ = None  # so that a NumPy number times a schedule is a schedule

    _call: Call
    _plan: Plan
    _facts: RunFacts
    _curve: Curve | None
    _size: tuple[int, int, int]  # its depth, its parts and its changes of plan
    _peak: float
    __slots__ = tuple(__annotations__)

    def __init__(self, text: str) -> None:
        read = as_schedule(text)
        self._set(_call=read._call, _plan=read._plan, _facts=read._facts, _size=read._size)
        self._set(_curve=read._curve, _formulas=[])

    def _record(self, call: Call) -> None:
        """Take note of the call, and resolve the plan if it has every fact that it needs."""
        facts = facts_of(call)
        if call.builder.traits.keeps_past:
            call = flattened(call)
        self._set(_call=call, _facts=facts, _size=size_of(call))
        with suppress(Incomplete):
            self._set(_curve=self._resolve())
        if self._curve and self._plan.length(facts._replace(steps=None)) is not None:
            self._plan.fixed = self._curve

    def _resolve(self) -> Curve:
        curve = self._plan.resolve(Context(self._facts._replace(steps=None)))
        if curve.total == 0:
            raise Incomplete(f"{self} has no steps. Give it a length above 0.")
        return curve

    @property
    def curve(self) -> Curve:
        """The table behind the schedule. Raises the error that names a missing fact."""
        return self._curve or self._resolve()

    @property
    def total(self) -> int | None:
        """The number of updates. None if the schedule is endless, or not yet bound."""
        return self._curve.total if self._curve else None

    @property
    def peak(self) -> float:
        """The highest rate."""
        if not hasattr(self, "_peak"):
            self._set(_peak=self._plan.peak or self._find_peak())
        return self._peak

    def _find_peak(self) -> float:
        curve = self.curve
        if curve.next_cycle_end(0) is None:
            return curve.highest()
        # Among many cycles a search can settle on the wrong one, so every step is looked at.
        rates = self.values(min(curve.horizon(), _EVERY_STEP))
        return max(curve.highest(), float(rates.max()))

    @property
    def run(self) -> RunFacts:
        """The facts that the schedule is bound to."""
        return self._facts

    @property
    def is_complete(self) -> bool:
        """Whether it has every fact that it needs to be called."""
        return self._curve is not None

    @property
    def phases(self) -> tuple[Phase, ...]:
        """Each phase's name, steps and rates."""
        return self.curve.phases()

    def cycle_ends(self, until: Count | None = None) -> list[int]:
        """The numbers of updates after which a cycle is complete: the times for snapshots.

        >>> lp.restarts(0.1, period=10, growth=2, total=70).cycle_ends()
        [10, 30, 70]
        """
        stop = self.curve.total if until is None else arguments.count("until", until)
        if stop is None:
            raise MissingFact("steps", "an endless schedule's cycles never run out")
        ends: Iterator[int] = takewhile(lambda end: end <= stop, self.curve.cycle_ends())
        return list(ends)

    def bind(
        self,
        *,
        steps: StepCount | None = None,
        steps_per_epoch: Average | None = None,
        tokens_per_step: Count | None = None,
        samples_per_step: Count | None = None,
        seconds_per_step: Positive | None = None,
    ) -> Schedule:
        """Supply the facts that turn units into steps. Binding again replaces them.

        >>> lp.wsd(3e-4, warmup="1%").bind(steps=2000).phases[0].stop
        20
        """
        facts = (steps, steps_per_epoch, tokens_per_step, samples_per_step, seconds_per_step)
        given = zip(RunFacts._fields, facts, strict=True)
        return _rebound(self, **{name: fact for name, fact in given if fact is not None})

    @builder_with(Traits(keeps_run=True, keeps_timing=True))
    def _bind(
        self,
        *,
        steps: StepCount | None = None,
        steps_per_epoch: Average | None = None,
        tokens_per_step: Count | None = None,
        samples_per_step: Count | None = None,
        seconds_per_step: Positive | None = None,
    ) -> Schedule:
        facts = (steps, steps_per_epoch, tokens_per_step, samples_per_step, seconds_per_step)
        return from_plan(transforms.Bound(self._plan, RunFacts._make(facts)))

    def with_peak(self, peak: float) -> Schedule:
        """The same call at another height. Every rate in it moves in proportion.

        >>> print(lp.cosine(3e-4, warmup="1%", end=3e-5).with_peak(1e-3))
        cosine(1e-3, warmup=1%, end=1e-4)
        """
        peak = arguments.rate("peak", peak)
        if peak == self.peak:
            return self
        if self.peak == 0:
            raise ScheduleError(f"{quoted(str(self))} is 0 throughout, so it has no peak to move.")
        return anatomy.with_rates_moved(self, self.peak, peak)

    @builder_with(Traits(keeps_run=True))
    def shift(self, steps: Offset) -> Schedule:
        """Run `steps` ahead: `s.shift(1)(t)` is `s(t + 1)`. A negative shift waits at `s(0)`."""
        return from_plan(transforms.Shifted(self._plan, steps))

    @builder
    def repeat(self, times: Count | None = None, *, round_period: Flag = False) -> Schedule:
        """Start again at the end: for ever, or so as to run `times` in all."""
        count = None if times is None else int(times)
        return from_plan(transforms.Repeated(self._plan, count, round_period))

    @builder_with(Traits(keeps_run=True, keeps_timing=True, named=("low", "high")))
    def clip(self, low: Level = 0.0, high: Level | None = None) -> Schedule:
        """Keep the rate between `low` and `high`."""
        return from_plan(transforms.Clipped(self._plan, low, high))

    @builder_with(Traits(keeps_run=True, keeps_timing=True))
    def stairs(self, every: Period, *, round_period: Flag = False) -> Schedule:
        """Change the rate only every so many steps, as a scheduler stepped once an epoch does."""
        return from_plan(transforms.Stepped(self._plan, every, round_period))

    @builder
    def until(self, total: Period) -> Schedule:
        """The same rates, but ending after `total` steps."""
        return from_plan(transforms.Truncated(self._plan, total))

    @builder_with(Traits(keeps_past=True))
    def cooldown(
        self, *, at: Length, over: Period, to: Level = 0.0, shape: Shape = "linear"
    ) -> Schedule:
        """The same rates before `at`, then down to `to`, ending `over` steps later.

        >>> lp.constant(1.0).cooldown(at=2, over=4).values().tolist()
        [1.0, 1.0, 1.0, 0.75, 0.5, 0.25]
        """
        return from_plan(Cooldown(without_idle_bind(self)._plan, at, over, to, shape))

    @builder_with(Traits(keeps_past=True))
    def extend(self, *, at: Length, total: Period, rewarm: Length = 0) -> Schedule:
        """The same rates before `at`, then on to the end value at `total`, with no jump.

        The rest follows the curve that a run of `total` steps would have had, scaled to start at
        the rate in use. With `rewarm`, the rate climbs back to that curve over so many steps.

        >>> lp.linear(1.0, total=4).extend(at=2, total=6).values().tolist()
        [1.0, 0.75, 0.5, 0.375, 0.25, 0.125]
        """
        return from_plan(Extension(without_idle_bind(self)._plan, at, total, rewarm))

    @builder_with(Traits(keeps_run=True, keeps_timing=True, is_operator=True))
    def _scale(self, factor: NonNegative) -> Schedule:
        return from_plan(transforms.Scaled(self._plan, factor))

    @builder_with(Traits(keeps_run=True, is_operator=True))
    def _multiply(self, other: Part) -> Schedule:
        return from_plan(transforms.Product(self._plan, plan_of(other)))

    def __mul__(self, other: float | Part) -> Schedule:
        if arguments.is_traced(other):  # it has no value to record, so this is a plain function
            return cast("Schedule", lambda step: cast("Any", other) * self(step))
        if callable(other) or isinstance(other, str):
            return self._multiply(other)
        return self._scale(other)

    def __rmul__(self, other: float | Part) -> Schedule:
        if callable(other) or isinstance(other, str):
            return as_schedule(other) * self
        return self * other

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, which `from_dict` reads back."""
        return {"format": writing.FORMAT, **writing.as_data(self._call)}

    @property
    def text(self) -> str:  # type: ignore[override]
        """The text form, which `parse` reads back. It is also `str(s)`."""
        return writing.as_text(self._call, as_python=False)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return writing.as_text(self._call, as_python=True)

    def _repr_svg_(self) -> str | None:
        from lrplan.core.preview import preview
        from lrplan.core.sketch import svg

        with suppress(ScheduleError):
            return svg(preview([self]), str(self))
        return None

    def __eq__(self, other: object) -> bool:
        return self._call == other._call if isinstance(other, Schedule) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._call)

    def __setattr__(self, name: str, value: object) -> None:
        # Code that walks through dataclasses, as Lightning does, writes each field back as it was.
        if name != "text" or value != self.text:
            self.__delattr__(name)

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a schedule is immutable. Build a new one.")

    def __reduce__(self) -> tuple[Any, ...]:
        data = writing.as_data(self._call, keep_functions=True)
        return as_schedule, (data if callable(data) else {"format": writing.FORMAT, **data},)


Part = Annotated[
    Schedule | str | Callable[[int], float], Kind(lambda _, value: as_schedule(value), "schedule")
]
"""A schedule, its text form, or a plain function of the step."""


def as_schedule(rate: Part | Mapping[str, Any]) -> Schedule:
    """A schedule as it is, read from its text or dict form, or wrapped around a plain function.

    The function is called with one Python integer at a time, and has no text form.

    >>> as_schedule("linear(1, total=4)")(1)
    0.75
    >>> (0.5 * as_schedule(lambda step: 1 / (step + 1)))(4)
    0.1
    """
    return rate if isinstance(rate, Schedule) else convert(rate)


@singledispatch
def convert(rate: object) -> Schedule:
    """`as_schedule` for other types. `lrplan.spec` registers the readers of text and dicts."""
    if not callable(rate):
        raise ScheduleError(
            f"expected a schedule, its text form or a function of the step, not {quoted(rate)}."
        )
    return _FUNCTION(rate)


def _function(rate: Annotated[Callable[[int], float], Kind(lambda _, rate: rate)]) -> Schedule:
    curve = Curve.of(Function(rate), "function")
    return from_plan(CustomPlan("function", lambda _: curve))


_FUNCTION = Builder("function", _function, Traits(fixed_height=True))  # no text form may call it


def plan_of(part: Part) -> Plan:
    return as_schedule(part)._plan


def _rebound(schedule: Schedule, **facts: Any) -> Schedule:
    """Bind, replacing earlier facts. Those inside a chain or a change of plan stay as they are."""
    if not facts:
        return schedule
    call = schedule._call
    named = dict(call.arguments)
    if call.name == "bind":
        return _rebound(named.pop("self"), **{**named, **facts})
    if call.builder.traits.keeps_run and any(schedule.run):
        for key, value in named.items():
            if isinstance(value, Schedule) and any(value.run):
                named[key] = _rebound(value, **facts)
        schedule = build(call.name, named)
    bound = schedule._bind(**facts)
    if "steps" in facts:
        with suppress(MissingFact):  # other facts may follow, but nothing else can be fixed later
            _ = bound.curve
    return bound
