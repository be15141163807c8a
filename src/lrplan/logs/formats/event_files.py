"""TensorBoard event files: every scalar, not a sample."""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message, message_factory  # type: ignore[import-untyped]

from lrplan.core.errors import ScheduleError
from lrplan.logs.columns import Columns
from lrplan.logs.folders import is_series
from lrplan.logs.names import HELD_OUT, PURGE, Names

LARGEST_RECORD = 2**30

# The few fields of TensorBoard's event.proto, summary.proto and tensor.proto that hold scalars:
# name, number and type. "*" marks a repeated field. Parsing skips all the others.
_MESSAGES = {
    "Event": [("step", 2, "int64"), ("summary", 5, "Summary"), ("session_log", 7, "Session")],
    "Session": [("status", 1, "int32")],
    "Summary": [("value", 1, "*Value")],
    "Value": [("tag", 1, "bytes"), ("simple_value", 2, "float"), ("tensor", 8, "Tensor")],
    "Tensor": [
        ("dtype", 1, "int32"),
        ("content", 4, "bytes"),
        ("floats", 5, "*float"),
        ("doubles", 6, "*double"),
    ],
}
_PACKED = {(1, 4): "<f", (2, 8): "<d"}  # By dtype and size: one float, or one double.
_START = 1  # The status that `SummaryWriter(purge_step=)` writes.
_BY_EPOCH = rb"epoch_(loss|lr|learning_rate)|(lr/pg|x/lr)0"  # Keras's tags, and Ultralytics'.


@cache
def _event_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="lrplan_event.proto", package="lrplan")
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for field_name, number, kind in fields:
            label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            added = described.field.add(name=field_name, number=number, label=label)
            kind = kind.lstrip("*")
            if kind in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".lrplan.{kind}"
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])["lrplan.Event"]


def read(path: Path, names: Names) -> Columns:
    """One row for each wanted scalar."""
    columns, parse, steps = Columns(names), _event_class().FromString, array("d")
    scalars: dict[bytes, tuple[array[int], array[float]] | None] = {}
    for record in _records(path, columns):
        try:
            event = parse(record)
        except message.DecodeError:
            raise ScheduleError("it is damaged: one of its records is not an event.") from None
        values = event.summary.value
        for value in values:
            tag = value.tag
            if tag not in scalars:
                scalars[tag] = (array("q"), array("d")) if _is_wanted(tag, path, columns) else None
            scalar = scalars[tag]
            if scalar and (number := value.simple_value or _scalar(value)) is not None:
                scalar[0].append(len(steps))
                scalar[1].append(number)
                steps.append(event.step)
        if not values and event.session_log.status == _START:
            columns.add(PURGE, [len(steps)], [event.step])
            steps.append(event.step)
    for tag, scalar in scalars.items():
        if scalar:
            columns.add(_name(tag, path), *scalar)
    by_epoch = any(re.fullmatch(_BY_EPOCH, tag) for tag in scalars)
    is_chosen = "step" in names.chose or "epoch" in names.chose
    columns.add("epoch" if by_epoch and not is_chosen else "step", range(len(steps)), steps)
    columns.rows = len(steps)
    return columns


def _is_wanted(tag: bytes, path: Path, columns: Columns) -> bool:
    name, names = _name(tag, path), columns.names
    # The event's own step is the clock, not a scalar that is named like one.
    is_clock = names.counts(name) or name.endswith("_vs_iterations")
    return columns.wants(name) and not is_clock and not names.is_label(name)


def _name(tag: bytes, path: Path) -> str:
    """Keras, and `add_scalars`, say in the folder's name what a scalar is."""
    name, folder = tag.decode(errors="replace"), path.parent.name
    if re.fullmatch(HELD_OUT, folder) and "loss" in name.lower() and not re.search(HELD_OUT, name):
        return f"{folder}/{name}"
    return folder if folder.startswith(f"{name.replace('/', '_')}_") and is_series(path) else name


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return 0.0
    tensor = value.tensor
    layout = _PACKED.get((tensor.dtype, len(tensor.content)))
    numbers = struct.unpack(layout, tensor.content) if layout else tensor.floats or tensor.doubles
    return float(numbers[0]) if len(numbers) == 1 else None


def _records(path: Path, columns: Columns) -> Iterator[bytes]:
    """A record is its length (8 bytes), a checksum (4), the event and another checksum (4)."""
    with path.open("rb") as file:
        while head := file.read(12):
            length = int.from_bytes(head[:8], "little")
            if length > LARGEST_RECORD:
                raise ScheduleError("it is damaged, or is not a TensorBoard event file.")
            body = file.read(length + 4)
            if length == 0 or len(body) < length + 4:
                return columns.note_cut_off()
            yield body[:-4]
