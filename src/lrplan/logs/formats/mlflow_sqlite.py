"""An MLflow SQLite store. MLflow's own store would migrate it, so only its tables are used."""

from __future__ import annotations

import math
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy

from lrplan.core.errors import ScheduleError
from lrplan.logs.columns import Columns
from lrplan.logs.formats.mlflow_files import add_metric, offline
from lrplan.logs.names import Names


def read(path: Path, names: Names) -> Columns:
    with offline():
        from mlflow.store.tracking.dbmodels.models import SqlMetric, SqlRun

    metrics: Any = (
        sqlalchemy.select(SqlRun.run_uuid, SqlRun.name, SqlMetric.key)
        .join(SqlMetric, SqlMetric.run_uuid == SqlRun.run_uuid)
        .where(SqlRun.lifecycle_stage == "active")
        .distinct()
        .order_by(SqlRun.start_time)
    )
    history: Any = sqlalchemy.select(SqlMetric.step, SqlMetric.value, SqlMetric.is_nan).order_by(
        SqlMetric.timestamp, SqlMetric.step
    )
    columns = Columns(names)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            engine = sqlalchemy.create_engine("sqlite://", creator=lambda: database)
            with engine.connect() as connection:
                for run_id, run_name, key in connection.execute(metrics).all():
                    if columns.wants(key):
                        query = history.where(SqlMetric.run_uuid == run_id, SqlMetric.key == key)
                        found = connection.execute(query)
                        points = [(step, math.nan if nan else value) for step, value, nan in found]
                        add_metric(columns, run_id, run_name, key, points)
    except (sqlalchemy.exc.SQLAlchemyError, sqlite3.Error) as error:
        reason = getattr(error, "orig", error)
        raise ScheduleError(f"it is a database, but not an MLflow store ({reason}).") from None
    return columns
