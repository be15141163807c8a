"""Reading a script finds the flags that bash would pass."""

import math
import shutil
import subprocess

import pytest

import lrplan as lp
from lrplan import importers

PLAIN = "--lr 3e-4 --min-lr 3e-5 --train-iters 1000 --lr-warmup-iters 10 --lr-decay-style cosine"
TEXT = "cosine(3e-4, warmup=10, warmup_from=0, end=3e-5, total=1000)"
REST = PLAIN.removeprefix("--lr 3e-4 ")

SCRIPTS = {
    "continued": "train \\\n  " + PLAIN.replace(" --", " \\\n  --") + " 2>&1 | cat\n",
    "equals": "train " + PLAIN.replace(" ", "=").replace("=--", " --"),
    "comments": f"# --lr 1\nLR=3e-4 # don't use 1e-3\n#LR=2\ntrain --lr $LR {REST} # --lr 5\n",
    "quoted": f"LR='3e-4'\nARGS=\"\n  --lr ${{LR}} \\\n  {REST}\n\"\ntrain $ARGS\n",
    "array": f'A=(\n  --lr "3e-4"  # it\'s tuned\n  # --lr 1\n)\nA+=({REST})\ntrain "${{A[@]}}"\n',
    "appended": f'o=" --lr 1"\no="${{o}} --lr 3e-4"\no+=" {REST}"\ntrain ${{o}}\n',
    "unused": f'OLD="--lr 1 --train-iters 5"\nNEW="{PLAIN}"\necho $OLD >/dev/null\ntrain $NEW\n',
    "arithmetic": "T=4000000\nB=4\nS=1001\nN=$(( T / ($B * (S - 1)) ))\n"
    "train --lr 3e-4 --min-lr 3e-5 --train-iters $N --lr-warmup-iters $((N/100)) "
    "--lr-decay-style cosine\n",
    "defaults": f': ${{A:=3e-4}}\nexport LR=${{1:-"$A"}}\ntrain --lr $LR {REST}\n',
    "unset": f'if [ -z "$RATE" ]; then RATE=3e-4; fi\n[ -n "$RATE" ] || RATE=1\n'
    f"train --lr $RATE {REST}\n",
    "branches": 'SIZE=7B\nif [[ $SIZE == "1B" || $SIZE == 3B ]]; then\n LR=1\n'
    f"elif [ ${{SIZE}} = 7B ]\nthen LR=3e-4\nelse\n LR=2\nfi\ntrain --lr $LR {REST}\n",
    "case": 'N=7B\ncase "$N" in\n 1B) LR=1;;\n 3B|7*)\n  LR=3e-4\n  ;;\n *) LR=2 ;;\nesac\n'
    f"train --lr $LR {REST}\n",
    "functions": "small() { LR=3e-4; }\nfunction large {\n LR=1\n}\nsmall\n"
    f"main () {{\n train --lr $LR {REST}\n}}\nmain\n",
    "heredoc": f'cat <<EOT > /dev/null\n{{"it\'s": "--lr 1"}}\nEOT\ntrain {PLAIN}\n',
    "eval": f'D="$( cd "$( dirname "$0" )" && pwd )"\ncmd="train --save \\"$D\\" {PLAIN}"\n'
    "eval $cmd\n",
    "other doubts": f'A="{PLAIN}"\nif [ -d /none ]; then A="$A --load x"; fi\ntrain $A\n',
    "inner shell": f"export CMD='{PLAIN}'\neval 'train $CMD'\n",
    "escapes": f"A=$'it\\'s'\ntrain {PLAIN}\n",
    "loop": f"for ((i=0; i<1; i++)); do\n train {PLAIN}\ndone\n",
}  # fmt: skip


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_gives_its_schedule(name, save):
    assert str(importers.convert(save("train.sh", SCRIPTS[name])).schedule) == TEXT


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("name", SCRIPTS)
def test_bash_passes_the_same_flags(name, save):
    script = save("run.sh", 'train() { echo "$@"; }\n' + SCRIPTS[name])
    ran = subprocess.run([shutil.which("bash"), script], capture_output=True, text=True, env={})
    assert str(importers.convert(save("flags.txt", ran.stdout)).schedule) == TEXT


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(" --", "\n--"),
        SCRIPTS["continued"].replace("\n", "\r\n"),
        SCRIPTS["continued"].replace("\\\n", "\\  \n"),
        f'GPT_ARGS="{PLAIN}"',
        f"srun bash -c 'python pretrain_gpt.py {PLAIN}'",
        f"export CMD='{PLAIN}'\nsrun --jobid $JOB bash -c 'python pretrain_gpt.py $CMD'",
    ],
)
def test_fragments_and_saved_variants(text, save):
    assert str(importers.convert(save("flags", text)).schedule) == TEXT


@pytest.mark.parametrize(
    ("script", "variable", "value"),
    [
        ("LR=$7", "LR", "3e-4"),
        ("LR=$(cat rate.txt)", "LR", "3e-4"),
        ("source settings.sh", "LR", "3e-4"),
        ("for LR in 1e-4 3e-4; do :; done", "LR", "3e-4"),
        ("SIZE=$1\nif [ $SIZE = 7B ]; then LR=3e-4; else LR=1; fi", "SIZE", "7B"),
        ("LR=1\ncase $SIZE in 7B) LR=3e-4;; esac", "SIZE", "7B"),
        ("LR=1\nif [ -f big ]; then LR=2; fi", "LR", "3e-4"),
    ],
)
def test_an_unknown_value_is_asked_for(script, variable, value, save, cli):
    path = save("train.sh", f"{script}\ntrain --lr $LR {REST}\n")
    ran = cli("import", path)
    assert ran.code == 2
    assert f"'{variable}'" in ran.err
    assert f"--set {variable}=VALUE" in ran.err
    assert cli("import", path, "--set", f"{variable}={value}").out == f"{TEXT}\n"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f'A="{PLAIN}"\nif [ -f x ]; then A="$A --lr 1"; fi\ntrain $A', "'--lr' depends"),
        (f"train {PLAIN}\ntrain {PLAIN} --lr 1", "several commands"),
        (f"train --lr 3e-4\n  {REST}", "backslash"),
        (f'train "{PLAIN}', 'closing "'),
        (f"train {PLAIN} --lr-decay-epochs 100", "--lr-decay-epochs"),
        (f"train {PLAIN} --step-batch-size-schedule 0:8", "--step-batch-size-schedule"),
        (f"train {PLAIN} --lr-decay-samples 5", "--lr-decay-samples"),
        (f"train {REST}", "has no --lr"),
        (f"A=x\n{'A=$A$A;' * 60}\ntrain {PLAIN}", "expands to over"),
        (f"f() {{ f; f; }}\nf\ntrain {PLAIN}", "nests deeper"),
        (f"train {PLAIN} {'$(' * 5000}", "nests deeper"),
    ],
)
def test_what_is_unclear_is_refused(script, cause, save):
    with pytest.raises(lp.ScheduleError, match=cause):
        importers.convert(save("train.sh", script))


def test_a_script_is_never_run(save, tmp_path):
    mark = tmp_path / "ran"
    importers.convert(
        save("train.sh", f"touch {mark}\nA=$(touch {mark})\ntrain `touch {mark}` {PLAIN}")
    )
    assert not mark.exists()


def test_a_run_of_millions_of_steps_has_a_short_exact_form(save):
    batch, warmup, end = 128, 3_906_252, 1_949_218_748
    flags = f"--global-batch-size {batch} --lr-warmup-samples {warmup} --lr-decay-samples {end}"
    script = f"train {flags} --train-samples 1953125000 --lr 1 --lr-decay-style cosine"
    schedule = importers.convert(save("train.sh", script)).schedule
    assert len(str(schedule)) < 300
    for step in (30_518, 10**6, 7_654_321, 15_228_271):
        share = (step * batch - warmup) / (end - warmup)
        assert schedule(step) == pytest.approx((1 + math.cos(math.pi * share)) / 2, abs=1e-11)
