"""Times the forecast on the mpl-25m curves, in CPU seconds.

    python benchmarks/forecast_speed.py DATA

DATA is as for forecast_accuracy.py.
"""

import argparse
import time
import timeit
import tracemalloc
from pathlib import Path

import forecast_curves
import numpy as np

import lrplan as lp
from lrplan import forecast


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    benchmarks, runs = forecast_curves.read(parser.parse_args().data / "curves")
    train, test = (
        [runs[name] for name in benchmarks["mpl-25m"][part]] for part in ("train", "test")
    )
    law = forecast.fit(train)
    long = lp.cosine(3e-4, warmup=2160, end="10%", total=1_000_000)
    jobs = {
        "fit three runs": lambda: forecast.fit(train),
        "predict six test curves": lambda: [law.predict(run.schedule, run.steps) for run in test],
        "optimise 24,000 steps": lambda: law.optimize(total=24_000, peak=3e-4, warmup=2160),
        "1,000 points of 1M steps": lambda: law.predict(long, np.arange(1, 1001) * 1000),
    }
    print(f"{'':<26}{'CPU s, median of 5':>19}{'peak MB':>9}")
    for name, job in jobs.items():
        seconds = np.median(timeit.repeat(job, timer=time.process_time, repeat=5, number=1))
        tracemalloc.start()
        job()
        print(f"{name:<26}{seconds:19.3f}{tracemalloc.get_traced_memory()[1] / 1e6:9.0f}")
        tracemalloc.stop()


if __name__ == "__main__":
    main()
