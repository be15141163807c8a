import json

import lrplan as lp


def test_a_config_in_epochs_takes_its_length_from_the_log(cli, tmp_path):
    s = lp.cosine(2e-5, warmup=30, warmup_from=0, total=300)
    history = [{"step": step, "learning_rate": s(step - 1)} for step in range(10, 301, 10)]
    config = {"learning_rate": 2e-5, "lr_scheduler_type": "cosine", "warmup_ratio": 0.1}
    (tmp_path / "trainer_state.json").write_text(
        json.dumps({"max_steps": 300, "log_history": history})
    )
    (tmp_path / "args.json").write_text(json.dumps({**config, "num_train_epochs": 3}))
    code, out, err = cli("check", tmp_path, "--against", tmp_path / "args.json")
    assert (code, str(s) in out, "the log's own: 300 steps" in err) == (0, True, True)
