"""The schedule: an immutable value, and a pure function of the step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from itertools import takewhile
from typing import Any, ParamSpec

from lrplan.core import arguments, replan, transforms
from lrplan.core.arguments import Average, Count, Level, Offset, Period, Rate, Shape
from lrplan.core.calling import RateFunction
from lrplan.core.calls import (
    BUILDERS,
    FORMAT,
    MAX_DEPTH,
    MAX_PARTS,
    SIGNATURES,
    Call,
    Signature,
    rebuild,
)
from lrplan.core.durations import Length, RunFacts
from lrplan.core.engine.curve import Curve, Phase
from lrplan.core.engine.layout import Place, Plan
from lrplan.core.engine.pieces import Function
from lrplan.core.errors import Incomplete, MissingFact, ScheduleError, quoted

P = ParamSpec("P")
_SAME_CLOCK = ("scale", "multiply", "clip", "shift", "stairs")


def builder(function: Callable[P, Plan]) -> Callable[P, Schedule]:
    """Make a function that returns a plan public: checked, recorded and known to the parser."""
    name = function.__name__.lstrip("_")
    signature = SIGNATURES[name] = Signature(name, function)

    @wraps(function)
    def build(*args: Any, **kwargs: Any) -> Schedule:
        checked = signature.check(args, kwargs)
        named = dict(checked)
        plan = function(*named.pop("parts", ()), **named)
        return Schedule(Call(name, tuple(checked.items())), plan)

    BUILDERS[name] = build
    function.__annotations__["return"] = "Schedule"
    return build


class Schedule(RateFunction):
    """A learning rate for every update. `s(0)` is the rate of the first.

    Make one with a family such as `cosine`, or with `parse`.

    >>> s = lp.cosine(0.1, warmup=5, total=100)
    >>> s(4), s.total, s.peak
    (0.1, 100, 0.1)
    """

    __array_ufunc__ = None  # so that a NumPy number times a schedule is a schedule

    _call: Call
    _plan: Plan
    _depth: int
    _size: int
    _facts: RunFacts
    _laid: Curve | None
    _peak: float
    __slots__ = tuple(__annotations__)

    def __init__(self, call: Call, plan: Plan) -> None:
        depth, size, facts = 1, 1, RunFacts()
        for operand in call.operands():
            depth, size = max(depth, operand._depth + 1), size + operand._size
            if any(operand._facts):
                facts = operand._facts._replace(**facts.known())
        if depth > MAX_DEPTH or size > MAX_PARTS:
            raise ScheduleError(
                f"a schedule may nest {MAX_DEPTH} deep and have {MAX_PARTS:,} parts, and this one "
                "has more. Give all the phases to one chain(), or use interpolate()."
            )
        if call.name == "bind":
            facts = facts._replace(**dict(call.arguments[1:]))
        elif call.name not in _SAME_CLOCK:
            facts = facts._replace(steps=None)
        super().__init__()
        self._set(_call=call, _plan=plan, _depth=depth, _size=size, _facts=facts, _laid=None)
        try:
            curve = self._lay()
        except Incomplete:
            return
        self._set(_laid=curve)
        if plan.length(facts._replace(steps=None)) is not None:
            self._set(_plan=plan.settled(curve))

    def _lay(self) -> Curve:
        curve = self._plan.lay(Place(self._facts._replace(steps=None)))
        if curve.total == 0:
            raise Incomplete(f"{self} has no steps. Give it a length above 0.")
        return curve

    @property
    def curve(self) -> Curve:
        """The table behind the schedule. Raises the error that names a missing fact."""
        return self._laid or self._lay()

    @property
    def total(self) -> int | None:
        """The number of updates. None if the schedule is endless, or not yet bound."""
        return self._laid.total if self._laid else None

    @property
    def peak(self) -> float:
        """The highest rate."""
        if not hasattr(self, "_peak"):
            self._set(_peak=self._plan.peak or self.curve.highest())
        return self._peak

    @property
    def run(self) -> RunFacts:
        """The facts that the schedule is bound to."""
        return self._facts

    @property
    def is_complete(self) -> bool:
        """Whether it has every fact that it needs to be called."""
        return self._laid is not None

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
        steps: Count | None = None,
        steps_per_epoch: Average | None = None,
        tokens_per_step: Count | None = None,
        samples_per_step: Count | None = None,
    ) -> Schedule:
        """Supply the facts that turn units into steps. Binding again replaces them.

        >>> lp.wsd(3e-4, warmup="1%").bind(steps=2000).phases[0].stop
        20
        """
        given = zip(
            RunFacts._fields,
            (steps, steps_per_epoch, tokens_per_step, samples_per_step),
            strict=True,
        )
        return _rebound(self, **{name: fact for name, fact in given if fact is not None})

    @builder
    def _bind(
        self,
        *,
        steps: Count | None = None,
        steps_per_epoch: Average | None = None,
        tokens_per_step: Count | None = None,
        samples_per_step: Count | None = None,
    ) -> Plan:
        facts = RunFacts._make((steps, steps_per_epoch, tokens_per_step, samples_per_step))
        return transforms.bound(self._plan, facts)

    @builder
    def shift(self, steps: Offset) -> Plan:
        """Run `steps` ahead: `s.shift(1)(t)` is `s(t + 1)`. A negative shift waits at `s(0)`."""
        return transforms.shifted(self._plan, steps)

    @builder
    def repeat(self, times: Count | None = None) -> Plan:
        """Start again at the end: for ever, or so as to run `times` in all."""
        return transforms.repeated(self._plan, None if times is None else int(times))

    @builder
    def clip(self, low: Level = 0.0, high: Level | None = None) -> Plan:
        """Keep the rate between `low` and `high`."""
        return transforms.clipped(self._plan, low, high)

    @builder
    def stairs(self, every: Period) -> Plan:
        """Change the rate only every so many steps, as a scheduler stepped once an epoch does."""
        return transforms.stepped(self._plan, every)

    @builder
    def until(self, total: Period) -> Plan:
        """The same rates, but ending after `total` steps."""
        return transforms.cut(self._plan, total)

    @builder
    def cooldown(
        self, *, at: Length, over: Period, to: Level = 0.0, shape: Shape = "linear"
    ) -> Plan:
        """The same rates before `at`, then down to `to`, ending `over` steps later.

        >>> lp.constant(1.0).cooldown(at=2, over=4).values().tolist()
        [1.0, 1.0, 1.0, 0.75, 0.5, 0.25]
        """
        return replan.cooled(self._plan, at, over, to, shape)

    @builder
    def extend(self, *, at: Length, total: Period, rewarm: Length = 0) -> Plan:
        """The same rates before `at`, then on to the end value at `total`, with no jump.

        The rest follows the curve that a run of `total` steps would have had, scaled to start at
        the rate in use. With `rewarm`, the rate climbs back to that curve over so many steps.

        >>> lp.linear(1.0, total=4).extend(at=2, total=6).values().tolist()
        [1.0, 0.75, 0.5, 0.375, 0.25, 0.125]
        """
        return replan.extended(self._plan, at, total, rewarm)

    @builder
    def _scale(self, factor: Rate) -> Plan:
        return transforms.scaled(self._plan, factor)

    @builder
    def _multiply(self, other: Part) -> Plan:
        return transforms.multiplied(self._plan, plan_of(other))

    def __mul__(self, other: float | Part) -> Schedule:
        return self._multiply(other) if callable(other) else self._scale(other)

    def __rmul__(self, other: float | Part) -> Schedule:
        return as_schedule(other) * self if callable(other) else self._scale(other)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, which `from_dict` reads back."""
        return {"format": FORMAT, **self._call.data()}

    def __str__(self) -> str:
        return self._call.text(quote_units=False)

    def __repr__(self) -> str:
        return self._call.text(quote_units=True)

    def _repr_svg_(self) -> str | None:
        from lrplan.core.sketch import svg

        return svg(self._laid, str(self)) if self._laid else None

    def __eq__(self, other: object) -> bool:
        return self._call == other._call if isinstance(other, Schedule) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._call)

    def __reduce__(self) -> tuple[Any, ...]:
        name, named = self._call.name, dict(self._call.arguments)
        return (rebuild, (name, named)) if name in BUILDERS else (as_schedule, (named["rate"],))


Part = Schedule | Callable[[int], float]
"""A schedule, or a plain function of the step."""


def as_schedule(rate: Part) -> Schedule:
    """A schedule as it is, or a plain function of the step wrapped as one.

    The function is called with one Python integer at a time, and has no text form.

    >>> (0.5 * as_schedule(lambda step: 1 / (step + 1)))(4)
    0.1
    """
    if isinstance(rate, Schedule):
        return rate
    if not callable(rate):
        mend = " Read text with lrplan.parse()." if isinstance(rate, str) else ""
        raise ScheduleError(
            f"expected a schedule or a function of the step, not {quoted(rate)}.{mend}"
        )
    curve = Curve.of(Function(rate), "function")
    return Schedule(Call("function", (("rate", rate),)), Plan("function", lambda _: curve))


def plan_of(part: Part) -> Plan:
    return as_schedule(part)._plan


def _rebound(schedule: Schedule, **facts: Any) -> Schedule:
    """Bind, replacing earlier facts. Those inside a chain or a change of plan stay as they are."""
    if not facts:
        return schedule
    name, named = schedule._call.name, dict(schedule._call.arguments)
    if name == "bind":
        return _rebound(named.pop("self"), **{**named, **facts})
    if name in _SAME_CLOCK and any(schedule.run):
        for key, value in named.items():
            if isinstance(value, Schedule) and any(value.run):
                named[key] = _rebound(value, **facts)
        schedule = rebuild(name, named)
    bound = schedule._bind(**facts)
    if "steps" in facts:
        with suppress(MissingFact):  # other facts may follow, but nothing else can be mended now
            _ = bound.curve
    return bound


arguments.CHECKS["Part"] = lambda _, value: as_schedule(value)
SIGNATURES["function"] = Signature("function", as_schedule)
