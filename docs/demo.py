"""Why lrplan exists, in three steps: tune a peak, compare schedules, and catch a broken resume.

    python docs/demo.py FOLDER

It trains a small language model, and leaves the broken run's log and demo.png in FOLDER.
"""

import csv
import sys
from pathlib import Path

from rich.console import Console

import lrplan as lp
from lrplan import lab
from lrplan.lab.prose import TASK
from lrplan.report import figures

SHAPES = {
    "constant": "constant(1)",
    "step": "multistep(1, milestones=[30%, 60%, 90%])",
    "restarts": "restarts(1, cycles=4)",
    "cosine": "cosine(1, warmup=10%)",
    "linear": "linear(1, warmup=10%)",
}
RESUMED_AT = 2400
LOG_EVERY = 20

screen = Console(markup=False, highlight=False)


def heading(title: str, command: str) -> None:
    screen.print(f"\n{title}", style="bold")
    screen.print(f"Your own: {command}\n", style="dim")


def train_with_a_broken_resume(plan: lp.Schedule, log: Path) -> tuple[lp.Schedule, float]:
    """The scheduler's state was not saved, so the schedule starts over when the run resumes."""
    followed = lp.chain(plan.until(RESUMED_AT), plan.until(plan.total - RESUMED_AT))
    outcome = TASK.train(followed.bind(steps=plan.total), 0)
    with log.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["step", "lr", "loss"])
        for step in range(0, plan.total, LOG_EVERY):
            rows.writerow([step, followed(step), round(outcome.losses[step], 4)])
    return followed, outcome.loss


def draw(found: lab.Tuning, results: lab.Comparison, followed: lp.Schedule, caught_at: int):
    figure, (tuning, ranking, checking) = figures.panels(1, 3, size=(4.2, 3.7), share_x=False)
    found.draw_evidence(tuning)
    tuning.set_title("tune: a good peak, for the cost of one run")

    for result in reversed(results):
        losses = [outcome.loss for outcome in result.outcomes]
        ranking.plot(losses, [result.name] * len(losses), "o", color=figures.COLOURS[0], alpha=0.6)
    ranking.set(title="compare: each at its own best peak", xlabel="test loss, one dot a seed")
    ranking.margins(y=0.15)

    figures.draw_rates(checking, {"the plan": found.schedule, "the log": followed})
    checking.lines[0].set(linewidth=5, alpha=0.35)
    checking.lines[1].set_color(figures.COLOURS[3])
    checking.annotate(
        f"the schedule restarts\nat step {caught_at:,}",
        (caught_at, 0.1 * found.peak),
        xytext=(-8, 0),
        textcoords="offset points",
        horizontalalignment="right",
        color=figures.COLOURS[3],
    )
    checking.set(title="check: did the run follow it?", xlabel="step", ylim=(0, 1.2 * found.peak))
    checking.legend(loc="upper center", ncols=2, frameon=False)
    return figure


def main(folder: Path) -> None:
    heading("1. Find a good peak, with no idea of it", "lrplan tune --task module:function")
    found = lp.tune(TASK, checkpoint=False)
    screen.print()
    found.print(screen)

    heading("2. See whether the shape matters", "lrplan compare --task module:function --tune")
    results = lab.compare(SHAPES, TASK, seeds=3, tune=True)
    results.print(screen)

    heading("3. Catch a resume that lost its place", "lrplan check LOG --against SCHEDULE")
    log = folder / "metrics.csv"
    followed, loss = train_with_a_broken_resume(found.schedule, log)
    planned_loss = TASK.train(found.schedule, 0).loss
    screen.print(f"The run raised no error, but ended at {loss:.3f} instead of {planned_loss:.3f}.")
    verdict = lp.analysis.check(found.schedule, log)
    verdict.print(screen)

    figures.save(draw(found, results, followed, verdict.first_bad_step), folder / "demo.png")
    screen.print(f"\nSaved {folder / 'demo.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
