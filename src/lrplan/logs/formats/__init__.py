"""The table of log formats. A new format is one short module here, and one row."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from lrplan.core.errors import ScheduleError
from lrplan.core.extras import require
from lrplan.logs import sniffing
from lrplan.logs.columns import Columns
from lrplan.logs.names import Names
from lrplan.logs.sniffing import Glimpse

Reader = Callable[[Path, Names], Columns]


class LogFormat(NamedTuple):
    name: str
    recognises: Callable[[Glimpse], bool]
    read: Reader


def _reader(module: str, *needs: str, extra: str = "tools") -> Reader:
    """A module's `read`, loaded only when a log needs it."""

    def read(path: Path, names: Names) -> Columns:
        require(*needs, extra=extra)
        columns: Columns = import_module(f"{__name__}.{module}").read(path, names)
        return columns

    return read


FORMATS = [
    LogFormat(
        "MLflow file stores",
        lambda log: log.path.name == "meta.yaml" and log.path.with_name("metrics").is_dir(),
        _reader("mlflow_files", "mlflow", extra="mlflow"),
    ),
    LogFormat(
        "MLflow SQLite stores",
        lambda log: log.head.startswith(b"SQLite format 3"),
        _reader("mlflow_sqlite", "mlflow", "sqlalchemy", extra="mlflow"),
    ),
    LogFormat(
        "W&B runs",
        lambda log: log.head.startswith(b":W&B"),
        _reader("wandb_run", "wandb", "msgspec", extra="wandb"),
    ),
    LogFormat(
        "TensorBoard events",
        lambda log: "tfevents" in log.path.name or b"brain.Event:" in log.head[:64],
        _reader("event_files", "google", "google.protobuf"),
    ),
    LogFormat("JSON", sniffing.is_json, _reader("json_log", "msgspec")),
    LogFormat("CSV", sniffing.is_delimited, _reader("delimited", "polars")),
    LogFormat("plain text", lambda log: bool(log.lines), _reader("plain_text")),
]
"""The first row that recognises a file reads it."""


def read_file(path: Path, names: Names) -> Columns:
    log = sniffing.glimpse(path)
    for log_format in FORMATS:
        if log_format.recognises(log):
            return log_format.read(path, names)
    known = ", ".join(log_format.name for log_format in FORMATS)
    raise ScheduleError(f"it is binary or compressed. Unpack or export it. lrplan reads {known}.")
