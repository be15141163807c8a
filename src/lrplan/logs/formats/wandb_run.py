"""The `.wandb` file in a Weights & Biases run folder. No run is started and nothing is sent."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from wandb.proto import wandb_internal_pb2

from lrplan.core.errors import ScheduleError
from lrplan.logs.columns import Columns
from lrplan.logs.entries import BATCH, Entries
from lrplan.logs.names import Names

# The file is a LevelDB log: blocks of chunks, each with a checksum, a length and a kind.
_BLOCK = 2**15
_CHUNK = struct.Struct("<IHB")
_ENDS_RECORD = (1, 4)


def read(path: Path, names: Names) -> Columns:
    columns = Columns(names)
    entries, batch, name = Entries(columns), [], path.stem
    for data in _records(path, columns):
        try:
            record = wandb_internal_pb2.Record.FromString(data)  # type: ignore[attr-defined]
            if record.HasField("history"):
                batch.append(_entry(record.history, columns))
        except (DecodeError, ValueError, RecursionError):
            raise ScheduleError("it is damaged: one of its records cannot be read.") from None
        name = record.run.display_name or name
        if len(batch) == BATCH:
            entries.add(batch)
            batch = []
    entries.add(batch)
    columns.add("run_name", range(-columns.rows, 0), [name] * columns.rows)
    columns.add("run_id", range(-columns.rows, 0), [path.stem.removeprefix("run-")] * columns.rows)
    return columns


def _entry(history: Any, columns: Columns) -> dict[str, Any]:
    entry = {"_step": history.step.num}
    for item in history.item:
        name = item.key or "/".join(item.nested_key)
        if columns.wants(name) or item.value_json.startswith("{"):
            entry[name] = json.loads(item.value_json)
    return entry


def _records(path: Path, columns: Columns) -> Iterator[bytes]:
    parts: list[bytes] = []
    with path.open("rb") as file:
        at = _CHUNK.size  # The file's own header is as long as a chunk's.
        while block := file.read(_BLOCK):
            while at + _CHUNK.size <= len(block):
                _, length, kind = _CHUNK.unpack_from(block, at)
                start, at = at + _CHUNK.size, at + _CHUNK.size + length
                if at > len(block):
                    return columns.note_cut_off()
                parts.append(block[start:at])
                if kind in _ENDS_RECORD:
                    yield b"".join(parts)
                    parts = []
            at = 0
