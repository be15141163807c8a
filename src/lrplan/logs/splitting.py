"""Tell the runs in one file apart by the names that it gives them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lrplan.core.errors import ScheduleError, quoted
from lrplan.logs.columns import MOST_LABELS, Columns, Ints


class NamedRun(NamedTuple):
    name: str
    columns: Columns
    ids: tuple[str, ...] = ()
    """What else the file calls it."""


def named_runs(columns: Columns) -> list[NamedRun]:
    runs = [run for part in _by_prefix(columns) for run in _by_label(part)]
    counts = Counter(run.name for run in runs)
    for place, run in enumerate(runs):
        if counts[run.name] > 1:
            runs[place] = run._replace(name=f"{run.name} ({run.ids[0]})")
    return runs


def _by_prefix(columns: Columns) -> Iterator[NamedRun]:
    """An export from W&B has a column for each run: "red-fox-3 - lr"."""
    prefixes = {name: name.rpartition(" - ")[0] for name in columns.filled}
    runs = dict.fromkeys(filter(None, prefixes.values())) or [""]
    for run in runs:
        yield NamedRun(run, columns.only(name for name in prefixes if prefixes[name] in ("", run)))


def _by_label(part: NamedRun) -> Iterator[NamedRun]:
    columns = part.columns
    names = columns.having("run")
    if not names:
        names = [name for name in columns.having("trial") if _share_steps(columns, name)]
    if not names:
        yield part
        return
    labelled = [_labels_of_rows(columns, name) for name in names]
    runs = np.zeros(columns.rows, np.int64)
    for labels, codes in labelled:
        _, first_rows, runs = np.unique(
            runs * len(labels) + codes, return_index=True, return_inverse=True
        )
    if len(first_rows) > MOST_LABELS:
        raise ScheduleError(f"{quoted(names[0])} names over {MOST_LABELS:,} runs. Export fewer.")
    for run, rows in columns.split(runs).items():
        name, *ids = (labels[codes[first_rows[run]]] for labels, codes in labelled)
        yield NamedRun(f"{part.name} {name}".strip(), rows, tuple(ids))


def _labels_of_rows(columns: Columns, name: str) -> tuple[list[str], Ints]:
    """A row with no label goes with the one above, as under a merged cell."""
    labels, codes = columns.labels(name)
    above = np.maximum.accumulate(np.where(codes < 0, 0, np.arange(len(codes))))
    return labels, np.maximum(codes[above], 0)


def _share_steps(columns: Columns, name: str) -> bool:
    """Whether a column such as `seed` or `model` marks runs: two of its values have one step."""
    counters = columns.having("epoch")[:1] + columns.having("step")[:1]
    labels, codes = columns.labels(name)
    if not counters or not 1 < len(labels) <= min(MOST_LABELS, columns.rows / 2):
        return False
    counts = np.nan_to_num([columns.dense(counter) for counter in counters], nan=-1)
    order = np.lexsort((codes, *counts))
    order = order[codes[order] >= 0]
    same_step = (counts[:, order[1:]] == counts[:, order[:-1]]).all(axis=0)
    return bool((same_step & (np.diff(codes[order]) != 0)).any())
