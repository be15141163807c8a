from itertools import product

import numpy as np
import pytest
from known_laws import (
    CONSTANT,
    COSINE,
    LINEAR,
    PEAK,
    TOTAL,
    WARMUP,
    WSD,
    true_final,
    usual_law,
    usual_runs,
)

import lrplan as lp
from lrplan import forecast

BASELINE = lp.cosine(PEAK, warmup=WARMUP, end="10%")


def test_candidates_are_ranked_as_the_true_law_ranks_them():
    candidates = [CONSTANT, WSD, COSINE]
    ranked = usual_law().rank(candidates)
    assert [each.schedule for each in ranked] == sorted(candidates, key=true_final)
    for each in ranked:
        assert candidates[each.position] == each.schedule
        assert each.low < true_final(each.schedule) < each.high


def test_close_candidates_are_tied_and_distant_ones_are_not():
    twin = lp.wsd(PEAK, warmup=WARMUP, decay="21%", total=TOTAL)
    ties = {each.position: each.ties for each in usual_law().rank([WSD, CONSTANT, twin])}
    assert ties == {0: (2,), 1: (), 2: (0,)}


def test_ties_are_judged_on_the_difference_which_is_known_better_than_either_loss():
    """No run is without a warmup, so both losses are in doubt, but by the same error."""
    plan = lp.cosine(PEAK, end="10%")
    first, second = usual_law().rank([plan.bind(steps=4300), plan.bind(steps=5000)])
    assert second.loss < first.high and second.low < first.loss
    assert first.ties == second.ties == ()
    assert usual_law().gain(first.schedule, over=plan).high < (first.high - first.loss) / 2


def test_text_forms_are_taken_wherever_a_schedule_is():
    law, runs = usual_law(), [run._replace(schedule=str(run.schedule)) for run in usual_runs()]
    assert forecast.fit(runs).predict(str(WSD), [TOTAL]).loss == law.predict(WSD, [TOTAL]).loss
    assert law.rank([str(WSD), str(COSINE)]) == law.rank([WSD, COSINE])
    assert law.rank(str(WSD)) == law.rank([WSD])
    assert law.gain(str(WSD), over=str(BASELINE)) == law.gain(WSD, over=BASELINE)


def test_the_optimum_is_short_smooth_and_truly_the_best_of_its_kind():
    best = usual_law().optimize(total=TOTAL, peak=PEAK, warmup=WARMUP)
    rates = best.values()
    assert lp.parse(str(best)) == best and len(str(best)) < 80
    assert (best.total, best.peak) == (TOTAL, PEAK)
    assert rates[:WARMUP] == pytest.approx(COSINE.values(WARMUP))
    falls = -np.diff(rates[WARMUP:])
    assert falls.min() >= 0 and falls.max() < 0.01 * PEAK
    rivals = [
        lp.wsd(PEAK, warmup=WARMUP, decay=decay, shape=shape, end=end, total=TOTAL)
        for decay, shape, end in product(("10%", "20%", "40%", "70%"), (1, 1.5, 2), (0, "4%"))
    ]
    assert true_final(best) < min(map(true_final, rivals)) + 0.001
    assert true_final(best) < min(map(true_final, (COSINE, LINEAR, WSD)))


def test_the_peak_and_warmup_default_to_those_of_the_runs():
    assert usual_law().optimize("5k") == usual_law().optimize(TOTAL, PEAK, "2%")
    assert usual_law().optimize(TOTAL, warmup=0)(0) == PEAK


def test_the_gain_holds_the_true_one_in_loss_and_in_steps():
    slow = lp.polynomial(PEAK, warmup=WARMUP, power=3)
    gain = usual_law().gain(COSINE, over=slow)
    assert 0 < gain.low < true_final(slow.bind(steps=TOTAL)) - true_final(COSINE) < gain.high
    shortest, middle, longest = (
        true_final(slow.bind(steps=TOTAL + extra))
        for extra in (gain.steps_low, gain.steps, gain.steps_high)
    )
    assert shortest > true_final(COSINE) > longest
    assert middle == pytest.approx(true_final(COSINE), abs=0.005)


def test_a_schedule_gains_nothing_over_itself():
    gain = usual_law().gain(COSINE, over=BASELINE)
    assert gain.loss == pytest.approx(0, abs=1e-9) and gain.steps == 0
    assert gain.low < 0 < gain.high and gain.steps_low < 0 < gain.steps_high


def test_steps_are_unknown_when_no_length_tried_matches():
    assert usual_law().gain(WSD, over=lp.constant(PEAK, warmup=WARMUP)).steps is None


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda law: law.optimize(0), "above 0"),
        (lambda law: law.optimize(TOTAL, peak=-1), "above 0"),
        (lambda law: law.optimize(TOTAL, warmup=2 * TOTAL), "warmup"),
        (lambda law: law.optimize(TOTAL, warmup=TOTAL), "warmup"),
        (lambda law: law.gain(WSD, over=COSINE), "Give it without one"),
        (lambda law: law.rank([lp.constant(PEAK)]), "Give it a total"),
    ],
)
def test_bad_questions(question, message):
    with pytest.raises(lp.ScheduleError, match=message):
        question(usual_law())
