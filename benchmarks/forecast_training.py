"""Puts the forecast to the test of real training, on the tiny Transformer.

    python benchmarks/forecast_training.py [--saturated] [--seeds N] [--plot FILE]

Each seed repeats the whole job: train three runs, fit, optimise, then train the result beside
the usual schedules. It takes about 15 CPU minutes. Finished runs are kept in out/forecast;
delete that folder after changing the model.
"""

import argparse
import hashlib
import sys
from pathlib import Path

import numpy as np

import lrplan as lp
from lrplan import forecast
from lrplan.forecast.curves.profile import profile_of
from lrplan.report import figures

CACHE = Path(__file__).parents[1] / "out" / "forecast"
parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--plot", type=Path, help="draw the first seed")
parser.add_argument("--saturated", action="store_true", help="a smaller model, for much longer")
arguments = parser.parse_args()

STEPS, WARMUP = 9000 if arguments.saturated else 1500, 100
MODEL = {"width": 16, "depth": 1, "validate_every": 150} if arguments.saturated else {}
PEAKS = (0.002, 0.004, 0.008, 0.016, 0.032)
STRETCHES = (1, 1.25, 2)


def trained(schedule: lp.Schedule, seed: int) -> forecast.Run:
    rates = schedule.values()
    key = hashlib.sha256(rates.round(9).astype(np.float32).tobytes()).hexdigest()[:16]
    file = CACHE / f"{key}-{seed}{'-saturated' * arguments.saturated}.npz"
    if not file.exists():
        import tiny_transformer

        print(f"training {schedule} with seed {seed}", file=sys.stderr)
        history = tiny_transformer.train(schedule, len(rates), seed, **MODEL)
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(file, **history._asdict())
    with np.load(file) as stored:
        return forecast.Run(schedule, stored["steps"], stored["validation"])


def final(schedule: lp.Schedule, seed: int) -> float:
    return trained(schedule, seed).losses[-1]


def cosine(peak: float, warmup: int = WARMUP) -> lp.Schedule:
    return lp.cosine(peak, warmup=warmup, end="10%")


def first_runs(peak: float, seed: int) -> list[forecast.Run]:
    plans = (
        lp.constant(peak, warmup=WARMUP),
        cosine(peak),
        lp.multistep(peak, warmup=WARMUP, milestones=["50%"], gamma=0.3),
    )
    return [trained(plan.bind(steps=STEPS), seed) for plan in plans]


def held(law: forecast.Law, schedule: lp.Schedule, seed: int) -> tuple[float, float, bool]:
    """The forecast final loss, the outcome, and whether the interval holds it."""
    prediction, outcome = law.predict(schedule, [schedule.total]), final(schedule, seed)
    return prediction.loss[0], outcome, prediction.low[0] <= outcome <= prediction.high[0]


def report_finals(laws: list[forecast.Law], rows: dict[str, list[lp.Schedule]]) -> None:
    print("\nFinal loss, mean over seeds")
    print(f"{'schedule':<22}{'forecast':>9}{'outcome':>9}{'|error|':>9}{'in interval':>13}")
    for name, schedules in rows.items():
        results = [held(laws[seed], schedule, seed) for seed, schedule in enumerate(schedules)]
        loss, outcome, inside = np.array(results).T
        print(
            f"{name:<22}{loss.mean():9.4f}{outcome.mean():9.4f}{abs(loss - outcome).mean():9.4f}"
            f"{inside.sum():8.0f} of {len(laws)}"
        )


def report_gains(
    laws: list[forecast.Law], best: list[lp.Schedule], baselines: dict[str, lp.Schedule]
) -> None:
    print("\nGain of the optimised schedule, mean over seeds")
    print(f"{'over':<22}{'forecast':>9}{'outcome':>9}{'± s.e.':>9}{'in interval':>13}{'won':>5}")
    for name, baseline in baselines.items():
        gains = [law.gain(schedule, baseline) for law, schedule in zip(laws, best, strict=True)]
        bound = baseline.bind(steps=STEPS)
        real = np.array([final(bound, seed) - final(own, seed) for seed, own in enumerate(best)])
        inside = sum(gain.low <= x <= gain.high for gain, x in zip(gains, real, strict=True))
        print(
            f"{name:<22}{np.mean([gain.loss for gain in gains]):9.4f}{real.mean():9.4f}"
            f"{real.std(ddof=1) / len(real) ** 0.5:9.4f}{inside:8} of {len(real)}{sum(real > 0):5}"
        )


def report_steps(laws: list[forecast.Law], best: list[lp.Schedule], baseline: lp.Schedule) -> None:
    seeds = range(len(laws))
    target = np.mean([final(best[seed], seed) for seed in seeds])
    longer = [baseline.bind(steps=round(stretch * STEPS)) for stretch in STRETCHES]
    reached = np.array([np.mean([final(schedule, seed) for seed in seeds]) for schedule in longer])
    needed = np.exp(np.interp(-target, -reached, np.log(STRETCHES), left=np.nan, right=np.nan))
    expected = 1 + np.mean([laws[seed].gain(best[seed], baseline).steps for seed in seeds]) / STEPS
    print(f"\nCosine at {STRETCHES} times the steps ends at {reached.round(4).tolist()}.")
    print(f"To reach {target:.4f} it needs {needed:.2f} times the steps (forecast {expected:.2f}).")


def report_rises(laws: list[forecast.Law], peak: float) -> None:
    rising = {
        "restart": lp.restarts(peak, warmup=WARMUP, period=700, end="10%").bind(steps=STEPS),
        "re-warming": lp.chain(
            lp.wsd(peak, warmup=WARMUP, decay=250, end="10%", total=750),
            lp.ramp(0.1 * peak, peak, over=100),
            lp.wsd(peak, decay=300, total=650),
        ),
    }
    print("\nRising rates: mean |error| over the second half of the curve, and at its end")
    print(f"{'schedule':<22}{'no rise fitted':>18}{'the other fitted':>20}{'in interval':>13}")
    for (name, schedule), other in zip(rising.items(), reversed(rising.values()), strict=True):
        blind, taught, inside = [], [], 0
        for seed, law in enumerate(laws):
            _, steps, losses, _ = trained(schedule, seed)
            late = steps > STEPS / 2
            # `predict` refuses this one, so ask what lies behind it.
            refused = law._posterior.along(profile_of(schedule, STEPS), steps[late])[0]
            blind.append(abs(refused - losses[late]))
            wiser = forecast.fit([*first_runs(peak, seed), trained(other, seed)])
            taught.append(abs(wiser.predict(schedule, steps[late]).loss - losses[late]))
            inside += held(wiser, schedule, seed)[2]
        cells = (f"{np.mean(e):.4f} / {np.mean(e, axis=0)[-1]:.4f}" for e in (blind, taught))
        print("{:<22}{:>18}{:>20}{:8} of {}".format(name, *cells, inside, len(laws)))


def draw(path: Path, law: forecast.Law, schedules: dict[str, lp.Schedule]) -> None:
    figure, (rates, losses) = figures.panels(2, size=(7, 2.6))
    figures.draw_rates(rates, schedules)
    rates.legend(fontsize="small")
    for schedule in schedules.values():
        _, steps, outcome, _ = trained(schedule, 0)
        late = steps >= STEPS / 2
        _, loss, low, high = law.predict(schedule, steps[late])
        colour = losses.plot(steps[late], loss)[0].get_color()
        losses.fill_between(steps[late], low, high, color=colour, alpha=0.2, linewidth=0)
        losses.plot(steps[late], outcome[late], ".", color=colour)
    losses.set(xlabel="step", ylabel="forecast, and outcome (dots)", xlim=(STEPS / 2, STEPS + 10))
    figures.save(figure, path)


def main() -> None:
    seeds = range(arguments.seeds)

    peak = min(PEAKS, key=lambda peak: final(cosine(peak).bind(steps=STEPS), 0))
    print(f"Of the peaks {PEAKS}, cosine does best at {peak}.")
    laws = [forecast.fit(first_runs(peak, seed)) for seed in seeds]
    best = [law.optimize(STEPS, peak, WARMUP) for law in laws]
    for seed in seeds:
        print(f"seed {seed}: {best[seed]}")
    baselines = {
        "cosine to 10%": cosine(peak),
        "linear": lp.linear(peak, warmup=WARMUP),
        "WSD": lp.wsd(peak, warmup=WARMUP),
    }
    plans = {name: plan.bind(steps=STEPS) for name, plan in baselines.items()}
    if arguments.plot:
        draw(arguments.plot, laws[0], {"optimised": best[0], **plans})
    plans["cosine, no warmup"] = cosine(peak, warmup=0).bind(steps=STEPS)
    plans["cosine, twice as long"] = cosine(peak).bind(steps=2 * STEPS)
    report_finals(laws, {"optimised": best} | {k: [v] * len(seeds) for k, v in plans.items()})
    report_gains(laws, best, baselines)
    report_steps(laws, best, cosine(peak))
    if not arguments.saturated:
        report_rises(laws, peak)


if __name__ == "__main__":
    main()
