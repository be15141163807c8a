"""Side-by-side timing. Rivals take turns, so a slow moment of the machine hits them all."""

import subprocess
import timeit


def best_times(*jobs, rounds=9, seconds=0.02):
    """Each job's fastest time for one call."""
    timers, counts = [timeit.Timer(job) for job in jobs], []
    for timer in timers:
        timer.timeit(1)  # warm up
        counts.append(max(1, int(seconds / timer.timeit(1))))
    taken = [
        [timer.timeit(count) / count for timer, count in zip(timers, counts, strict=True)]
        for _ in range(rounds)
    ]
    return [min(column) for column in zip(*taken, strict=True)]


def process(*command):
    """A job that runs a program from start to exit."""
    return lambda: subprocess.run([str(word) for word in command], check=True, capture_output=True)


def written(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.0f} ns"


def header(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    cells = [written(cell) if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(cells)} |", flush=True)


def race(label, ours, peers, calls=1, **options):
    """A row: our time, the fastest peer's, and how many times faster we are."""
    mine, *theirs = (time / calls for time in best_times(ours, *peers.values(), **options))
    time, name = min(zip(theirs, peers, strict=True))
    row(label, mine, f"{written(time)} ({name})", f"{time / mine:.2f}×")


RACE = ("lrplan", "Fastest peer", "Speed-up")
