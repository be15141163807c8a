"""One run of an MLflow file store, found by its `meta.yaml`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lrplan.core.errors import ScheduleError, shorten
from lrplan.logs.columns import Columns
from lrplan.logs.names import Names

_SETTINGS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}


def read(path: Path, names: Names) -> Columns:
    columns, folder = Columns(names), path.resolve().parent
    with offline(), TemporaryDirectory() as scratch:
        from mlflow.store.tracking.file_store import FileStore

        # A new store makes folders in its root, so it is pointed at the real one afterwards.
        store = FileStore(scratch)  # type: ignore[no-untyped-call]
        store.root_directory = str(folder.parent.parent)
        try:
            run = store.get_run(folder.name)  # type: ignore[no-untyped-call]
            keys = run.data.metrics if run.info.lifecycle_stage == "active" else ()
            for key in filter(columns.wants, keys):
                history = store.get_metric_history(folder.name, key)  # type: ignore[no-untyped-call]
                points = [(point.step, point.value) for point in history]
                add_metric(columns, folder.name, run.info.run_name, key, points)
        except ScheduleError:
            raise
        except Exception as error:  # MLflow raises many kinds, plain Exception among them.
            raise ScheduleError(f"MLflow cannot open it: {shorten(str(error))}") from None
    return columns


def add_metric(
    columns: Columns, run_id: str, run_name: str, key: str, points: Iterable[tuple[int, float]]
) -> None:
    # A point's own step is the clock, not a metric that is named like one.
    if columns.names.counts(key) or columns.names.is_label(key):
        return
    steps, values = zip(*points, strict=True)
    rows = range(len(steps))
    columns.add(key, rows, values)
    columns.add("step", rows, steps)
    columns.add("run_id", rows, [run_id] * len(rows))
    columns.add("run_name", rows, [run_name or run_id] * len(rows))
    columns.rows += len(rows)


@contextmanager
def offline() -> Iterator[None]:
    """MLflow takes its settings from the environment."""
    before = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    os.environ.update(_SETTINGS)
    try:
        yield
    finally:
        for name in _SETTINGS:
            del os.environ[name]
        os.environ.update(before)
