"""TensorBoard event files: every scalar, not a sample."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

from google.protobuf import descriptor_pb2, message, message_factory  # type: ignore[import-untyped]

from lrplan.core.errors import ScheduleError
from lrplan.logs.table import Table

LARGEST_RECORD = 2**30

# The few fields of TensorBoard's event.proto, summary.proto and tensor.proto that hold scalars:
# name, number and type. "*" marks a repeated field. Parsing skips all the others.
_MESSAGES = {
    "Event": [("step", 2, "int64"), ("summary", 5, "Summary")],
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


def read(file: BinaryIO, table: Table, prefix: str = "") -> None:
    """Add one row for each wanted scalar. `prefix` is the subfolder that the file lies in."""
    parse = _event_class().FromString
    steps = array("d")
    columns: dict[bytes, tuple[array[int], array[float]] | None] = {}

    def name(tag: bytes) -> str:
        return prefix + tag.decode(errors="replace")

    for record in _records(file, table):
        try:
            event = parse(record)
        except message.DecodeError:
            raise ScheduleError("it is damaged: one of its records is not an event.") from None
        for value in event.summary.value:
            tag = value.tag
            if tag not in columns:
                # The event's own step is the clock, not a scalar that is named like one.
                wanted = table.wants(name(tag)) and not table.names.counts(name(tag))
                columns[tag] = (array("q"), array("d")) if wanted else None
            column = columns[tag]
            if column and (number := value.simple_value or _scalar(value)) is not None:
                column[0].append(len(steps))
                column[1].append(number)
                steps.append(event.step)
    for tag, column in columns.items():
        if column:
            table.add(name(tag), *column)
    table.add("step", range(len(steps)), steps)
    table.rows += len(steps)


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return 0.0
    tensor = value.tensor
    layout = _PACKED.get((tensor.dtype, len(tensor.content)))
    numbers = struct.unpack(layout, tensor.content) if layout else tensor.floats or tensor.doubles
    return float(numbers[0]) if len(numbers) == 1 else None


def _records(file: BinaryIO, table: Table) -> Iterator[bytes]:
    """A record is its length (8 bytes), a checksum (4), the event and another checksum (4)."""
    while head := file.read(12):
        length = int.from_bytes(head[:8], "little")
        if length > LARGEST_RECORD:
            raise ScheduleError("it is damaged, or is not a TensorBoard event file.")
        body = file.read(length + 4)
        if length == 0 or len(body) < length + 4:
            return table.note_cut_off()
        yield body[:-4]
