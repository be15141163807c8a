"""Logs as other tools export them and as people save them."""

import json
import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

from lrplan.core.errors import MissingFact, ScheduleError
from lrplan.logs import blocks, read

CASES = Path(__file__).parent / "cases"
STEPS = [500, 1000, 1500, 2000, 2500, 3000]
RATES = [0.00125, 0.001, 0.00075, 0.0005, 0.00025, 1.25e-05]
LOSSES = [4.5, 3.25, 2.75, 2.5, 2.25, 2.125]
ROWS = list(zip(STEPS, RATES, LOSSES, strict=True))
CSV = "step,lr,loss\n" + "".join(f"{s},{r},{x}\n" for s, r, x in ROWS)
ENTRIES = [{"step": s, "learning_rate": r, "loss": x} for s, r, x in ROWS]
JSONL = "".join(json.dumps(entry) + "\n" for entry in ENTRIES)
STATE = json.dumps({"log_history": ENTRIES, "max_steps": 3000}, indent=2)
GERMAN = CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, name="log.txt", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return load


def lines(header, row):
    return header + "\n" + "".join(row(*cells) + "\n" for cells in ROWS)


SAME = {
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands marks": lines("step,lr,loss", lambda s, r, x: f'"{s:,}",{r},{x}'),
    "german thousands": lines(
        "step;lr;loss", lambda s, r, x: f"{s:,};".replace(",", ".") + f"{r};{x}".replace(".", ",")
    ),
    "byte-order mark": "\ufeff" + CSV,
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "windows title": "Lauf für Müller\r\n".encode("cp1252") + CSV.replace("\n", "\r\n").encode(),
    "capitals": CSV.upper(),
    "blank rows": "\n\n" + CSV.replace("\n", "\n\n,,\n"),
    "title": "Learning rate, by step, of run 7\nlr,0.00125\n\n" + CSV,
    "padded": CSV.replace(",", " ,   "),
    "no last line end": CSV.rstrip(),
    "header again": CSV.replace("2000,", "step,lr,loss\n2000,"),
    "backwards": "\n".join([CSV.split()[0], *CSV.split()[:0:-1], ""]),
    "tensors": lines("step,lr,loss", lambda s, r, x: f'{s},[{r}],"tensor({x}, device=0)"'),
    "line break in a cell": lines("step,lr,loss,text", lambda s, r, x: f'{s},{r},{x},"a\n1,2,3"'),
    "wandb chart": lines(
        '"train/global_step","red-fox-3 - _step","red-fox-3 - train/learning_rate",'
        '"red-fox-3 - train/learning_rate__MIN","red-fox-3 - train/loss"',
        lambda s, r, x: f'"{s}","{s // 500}","{r}","0","{x}"',
    ),
    "mlflow": lines(
        "run_id,key,value,step,timestamp",
        lambda s, r, x: f"a1,learning_rate,{r},{s},17\na1,loss,{x},{s},17\na1,acc,1,{s},17",
    ),
    "json lines": JSONL,
    "json lines on windows": "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n"),
    "nested": "".join(
        json.dumps({"iter": s, "train": {"lr": [r, r / 10], "loss": str(x)}}) + "\n"
        for s, r, x in ROWS
    ),
    "new keys later": "".join(
        json.dumps({"step": s, "m": {"lr": r, f'a"{s > 2000}': 1}, "loss": x, str(s > 999): []})
        + "\n"
        for s, r, x in ROWS
    ),
    "one metric an entry": "".join(
        json.dumps({"step": s, "key": key, "value": value}) + "\n"
        for s, r, x in ROWS
        for key, value in [("lr", r), ("loss", x)]
    ),
    "trainer state": STATE,
    "one-line state": json.dumps({"log_history": ENTRIES}) + "\n",
    "list of entries": json.dumps(ENTRIES),
    "aligned columns": lines("  step         lr   loss", lambda s, r, x: f"{s:6} {r:10} {x:6}"),
    "printed dicts": "".join(f"{entry}\n" for entry in ENTRIES),
    "json lines among text": JSONL.replace("\n", "\nsaving a checkpoint\n"),
    "a seed in each row": lines("step,lr,loss,seed", lambda s, r, x: f"{s},{r},{x},{s // 2000}"),
    "lists": json.dumps({"step": STEPS, "lr": RATES, "loss": LOSSES}),
}


@pytest.mark.parametrize("block", [blocks.BLOCK, 64])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_spelling_gives_the_same_log(load, content, block, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", block)
    log = load(content)
    assert log.rates.steps.tolist() == log.loss.steps.tolist() == STEPS
    assert (log.rates.values.tolist(), log.loss.values.tolist()) == (RATES, LOSSES)
    assert (log.unit, log.notes) == ("step", ())


@pytest.mark.parametrize(
    "content",
    [CSV, JSONL, STATE, lines("step,loss,lr", lambda s, r, x: f"{s},{x},{r:.4e}")],
    ids=["csv", "json lines", "state", "rate last"],
)
def test_a_crash_at_any_byte_never_gives_a_wrong_rate(load, content):
    for cut in range(content.index("2.25") - 14, len(content)):
        rates = load(content[:cut]).rates
        assert len(rates) >= 3
        assert rates.values.tolist() == RATES[: len(rates)]
        assert rates.steps.tolist() == STEPS[: len(rates)]


def test_nan_losses_are_kept_and_missing_ones_are_not(load):
    entries = [
        {"step": 1, "lr": 0.1, "loss": 2.0, "note": "a NaN, soon"},
        {"step": 2, "lr": 0.1, "loss": None},
        {"step": 3, "lr": 0.1, "loss": math.nan},
        {"step": 4, "lr": math.nan, "loss": -math.inf},
    ]
    for content in (
        json.dumps({"log_history": entries}),
        "\n".join(map(json.dumps, entries)),
        "step,lr,loss\n1,0.1,2.0\n2,0.1,\n3,0.1,NaN\n4,nan,-inf\n",
    ):
        log = load(content)
        assert log.rates.steps.tolist() == [1, 2, 3]
        assert log.loss.steps.tolist() == [1, 3, 4]
        np.testing.assert_array_equal(log.loss.values, [2, np.nan, np.nan])


def test_a_rate_that_is_no_number_is_not_dropped_in_silence(load):
    assert "about 0.2" in load("step,lr\n1,0.1\n2,about 0.2\n3,0.1\n").notes[0]
    with pytest.raises(ValueError, match="infinite at step 2"):
        load("step,lr\n1,0.1\n2,inf\n")


def test_after_a_restart_the_last_attempt_counts(load):
    first = "".join(f"{step},1\n" for step in range(0, 100, 2))
    second = "".join(f"{step},2\n" for step in range(51, 80, 2))
    log = load("step,lr\n" + first + second)
    assert log.rates.steps.tolist() == [*range(0, 51, 2), *range(51, 80, 2)]
    assert log.rates.values.tolist() == [1] * 26 + [2] * 15
    assert "step 51" in log.notes[0]


def test_columns_are_told_from_their_lookalikes(load):
    names = "epoch,step,lr-SGD-momentum,min_lr,lr-SGD/pg1,lr-SGD/pg2,loss_scale,val/loss,train_loss"
    log = load(names + "\n" + "0,1,2,3,4,5,6,7,8\n")
    assert [group.name for group in log.groups] == ["lr-SGD/pg1", "lr-SGD/pg2"]
    assert (log.loss.name, log.val_loss.name, log.rates.steps[0]) == ("train_loss", "val/loss", 1)


def test_points_are_thousands_marks_only_if_all_of_them_can_be(load):
    assert load("step;lr;loss\n1;0,5;2.9518\n2;0,25;2.128\n").loss.values.tolist() == [
        2.9518,
        2.128,
    ]


def test_columns_can_be_named(load):
    log = load(
        "t,Alpha,lr,cost\n7,0.5,1,3\n", step_column="t", lr_column="alpha", loss_column="cost"
    )
    assert (log.rates.steps[0], log.rates.values[0], log.loss.values[0]) == (7, 0.5, 3)
    assert load("lr\n0.5\n0.25\n", step_column="row").rates.steps.tolist() == [0, 1]


def test_a_log_of_losses_alone_can_be_asked_for(load):
    log = load("step,val_loss\n5,2.5\n", need_rates=False)
    assert (len(log.rates), log.val_loss.values.tolist()) == (0, [2.5])


@pytest.mark.parametrize(
    ("content", "steps"),
    [
        ("epoch,iter,lr\n1,5,4\n1,10,3\n2,5,2\n2,10,1\n", [5, 10, 17, 22]),
        ("epoch,lr\n0.5,1\n1.0,1\n1.5,1\n", [6, 12, 18]),
    ],
)
def test_some_clocks_need_the_length_of_an_epoch(load, content, steps):
    with pytest.raises(MissingFact, match="steps_per_epoch"):
        load(content)
    assert load(content, steps_per_epoch=12).rates.steps.tolist() == steps


def test_a_folder_gives_its_last_checkpoint(tmp_path):
    for step in (900, 1000):
        (tmp_path / f"checkpoint-{step}").mkdir()
        state = {"log_history": [{"step": step, "learning_rate": 1}]}
        (tmp_path / f"checkpoint-{step}/trainer_state.json").write_text(json.dumps(state))
    assert read(tmp_path).rates.steps.tolist() == [1000]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("step,lr\n", "'lr' has too few numbers"),
        ("step,alpha\n1,2\n", "lr_column=.*'alpha'"),
        ("lr,loss\n1,2\n", 'step_column="row"'),
        ("1,0.1\n2,0.1\n", "no header"),
        ("step,lr\n1.5,0.1\n", "not whole"),
        (b"\x1f\x8b\x08\x00\x00", "compressed"),
        ('{"log_history": ' + "[" * 100_000, "nested too deeply"),
        ('{"step": 1}\n' + '{"a":' * 100_000 + "\n", "nested too deeply"),
        (",".join(f"lr{n}" for n in range(2000)) + "\n1,2\n", "more than 1,000 columns"),
        ("step,lr\n" + "1" * (blocks.LONGEST_LINE + blocks.BLOCK), "over 16 MB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_bad_files_name_the_cause(load, content, message):
    with pytest.raises(ScheduleError, match=message):
        load(content)


def test_a_pickle_is_refused_with_what_to_give(load):
    with pytest.raises(ScheduleError, match=r"trainer_state\.json"):
        load(pickle.dumps({"learning_rate": 0.1}), name="training_args.bin")


def test_damaged_files_raise_only_our_error(load, monkeypatch):
    from tensorboard.compat.proto.event_pb2 import Event

    events = [Event(file_version="brain.Event:2"), *(Event(step=step) for step in STEPS)]
    for event in events[1:]:
        event.summary.value.add(tag="lr", simple_value=0.5)
    records = [event.SerializeToString() for event in events]
    samples = [b"".join(len(r).to_bytes(12, "little") + r + bytes(4) for r in records)] * 4
    samples += [c if isinstance(c, bytes) else c.encode() for c in SAME.values()]
    samples += [case.read_bytes()[:1500] for case in sorted(CASES.glob("*.*"))]
    pieces = [b'"', b",", b";", b"\n", b"\r", b"\0", b"{", b"}", b"[", b"]", b"-", b"\xff", b"e999"]
    pieces += [b"9" * 400, b"NaN", b"inf", b"null", b"true", b"step", b"epoch", b"\\ud800", b"^*$"]
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        monkeypatch.setattr(blocks, "BLOCK", rng.choice([100, 1000, 1000]))
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 0, 1, 4, 30])] = rng.choice([*pieces, rng.randbytes(1)])
        try:
            rates = load(bytes(data)).rates
        except ScheduleError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert (np.diff(rates.steps) > 0).all() and np.isfinite(rates.values).all()
    assert outcomes == {"read", "refused"}
