"""A call written as text, or as plain data. `lrplan.spec` reads both back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lrplan.core import anatomy, arguments
from lrplan.core.calls import Call, write_number
from lrplan.core.durations import write_amount
from lrplan.core.errors import ScheduleError

if TYPE_CHECKING:
    from lrplan.core.schedule import Schedule

FORMAT = 1


def as_text(call: Call, as_python: bool) -> str:
    """With `as_python`, units have quotes and numbers are not abbreviated."""
    values = dict(call.arguments)
    if not call.builder.is_method:
        return _call_text(call, as_python)
    owner = _operand_text(values["self"], as_python)
    if "factor" in values:
        return f"{write_number(values['factor'])} * {owner}"
    if call.builder.traits.is_operator:
        left = as_text(values["self"]._call, as_python)
        return f"{left} * {_operand_text(values['other'], as_python)}"
    return ".".join([owner, *(_call_text(each, as_python) for each in (*call.earlier, call))])


def _operand_text(schedule: Schedule, as_python: bool) -> str:
    text = as_text(schedule._call, as_python)
    return f"({text})" if schedule._call.builder.traits.is_operator else text


def _call_text(call: Call, as_python: bool) -> str:
    """The name and the arguments, apart from `self`."""
    builder, values = call.builder, dict(call.arguments)
    values.pop("self", None)
    words = [as_text(part._call, as_python) for part in values.pop("parts", ())]
    unnamed = [name for name in builder.positional if name != "self"]
    for name, value in values.items():
        takes_only_numbers = builder.kinds[name].check is arguments.offset
        word = _value_text(value, as_python or takes_only_numbers)
        if unnamed[:1] == [name] and name not in builder.traits.named:
            del unnamed[0]
            words.append(word)
        else:
            words.append(f"{name}={word}")
    return f"{call.name}({', '.join(words)})"


def _value_text(value: Any, as_python: bool) -> str:
    if hasattr(value, "_call"):
        return as_text(value._call, as_python)
    if isinstance(value, str):
        return value if value[0].isdigit() and not as_python else f'"{value}"'
    if isinstance(value, tuple):
        if len(value) > 100 and str not in set(map(type, value)):  # there may be millions
            return repr(list(value))
        return f"[{', '.join(_value_text(item, as_python) for item in value)}]"
    if isinstance(value, int):
        return str(value) if as_python or isinstance(value, bool) else write_amount(value)
    if isinstance(value, float):
        return write_number(value)
    return f'"{getattr(value, "__name__", type(value).__name__)}"'


def as_data(call: Call, keep_functions: bool = False) -> Any:
    """JSON data. With `keep_functions`, users' functions and shapes stay objects, for a pickle."""
    if call.name == "function":
        if keep_functions:
            return dict(call.arguments)["rate"]
        raise ScheduleError(
            "a plain function has no text or dict form. "
            "Build it from lrplan's families or an @lrplan.shape, or use interpolate()."
        )
    data: dict[str, Any] = {"call": call.name}
    for name, value in call.arguments:
        data["schedule" if name == "self" else name] = _value_data(value, keep_functions)
    if call.earlier:
        data["after"] = [as_data(change, keep_functions) for change in call.earlier]
    if anatomy.period_may_be_fractional(call):
        data.setdefault("round_period", False)  # 0.1.0 always rounded, and wrote no such key
    return data


def _value_data(value: Any, keep_functions: bool) -> Any:
    if hasattr(value, "_call"):
        return as_data(value._call, keep_functions)
    if isinstance(value, tuple):
        if value and hasattr(value[0], "_call"):
            return [as_data(part._call, keep_functions) for part in value]
        return list(value)
    if callable(value) and not keep_functions:
        return value.__name__
    return value
