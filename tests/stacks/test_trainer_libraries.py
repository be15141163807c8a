"""Libraries built on the Trainer, and optimizers that it takes from other packages."""

import datasets
import peft
import pytest
import sentence_transformers as st
import tokenizers
import torch
import transformers as hf
import trl
from sentence_transformers.sentence_transformer import losses, modules
from torch.optim.optimizer import register_optimizer_step_pre_hook
from trainer_runs import Line, Moves, falling, logged_rates, make_trainer, quiet_arguments

import lrplan as lp
from lrplan.transformers import attach

PLAN = lp.linear(0.5)
WORDS = ["<pad>", "<end>", "a", "b", "c"]


@pytest.fixture
def rates():
    """The rate of each group that has a gradient, as plain SGD is about to apply it."""
    seen = []

    def record(optimizer, *_):
        assert type(optimizer) is torch.optim.SGD
        seen.append(
            [
                g["lr"]
                for g in optimizer.param_groups
                if any(p.grad is not None for p in g["params"])
            ]
        )

    with register_optimizer_step_pre_hook(record):
        yield seen


def of_group(rates, index):
    return [row[index] for row in rates]


def words():
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="c"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return tokenizer


def tokenizer():
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=words(), pad_token="<pad>", eos_token="<end>"
    )


def llama():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = hf.LlamaConfig(vocab_size=len(WORDS), num_attention_heads=2, eos_token_id=1, **sizes)
    return hf.LlamaForCausalLM(config)


def table(**row):
    return datasets.Dataset.from_list([row] * 8)


LORA = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")


def sft(folder, **arguments):
    return trl.SFTTrainer(
        llama(),
        quiet_arguments(folder, trl.SFTConfig, bf16=False, **arguments),
        train_dataset=table(text="a b c"),
        processing_class=tokenizer(),
        peft_config=LORA,
    )


def dpo(folder, **arguments):
    return trl.DPOTrainer(
        llama(),
        args=quiet_arguments(folder, trl.DPOConfig, bf16=False, **arguments),
        train_dataset=table(prompt="a ", chosen="b", rejected="c"),
        processing_class=tokenizer(),
        peft_config=LORA,
    )


def grpo(folder, **arguments):
    """Each prompt is repeated for its completions, and each batch is trained on twice."""
    sizes = {"num_generations": 2, "num_iterations": 2, "per_device_train_batch_size": 4}
    return trl.GRPOTrainer(
        llama(),
        lambda completions, **_: [float(len(text)) for text in completions],
        quiet_arguments(
            folder, trl.GRPOConfig, bf16=False, max_completion_length=2, **sizes, **arguments
        ),
        train_dataset=table(prompt="a b"),
        processing_class=tokenizer(),
        peft_config=LORA,
    )


@pytest.mark.parametrize("build", [sft, dpo, grpo])
def test_trl_with_lora(tmp_path, rates, build):
    for stop in (0, 4):
        rates.clear()
        trainer = attach(build(tmp_path, save_steps=4), lp.linear(0.01, total="1ep"))
        trainer.train(str(tmp_path / f"checkpoint-{stop}") if stop else None)
        assert of_group(rates, 0) == falling(0.01, 8, stop)


def test_trl_by_tokens(tmp_path, rates):
    attach(sft(tmp_path), lp.linear(0.01, total="32 tok"), count="tokens").train()
    assert of_group(rates, 0) == falling(0.01, 8)


def test_lora_plus_keeps_its_ratio(tmp_path, rates):
    from peft.optimizers import create_loraplus_optimizer

    model = peft.get_peft_model(llama(), LORA)
    optimizer = create_loraplus_optimizer(model, torch.optim.SGD, lr=0.001, loraplus_lr_ratio=16)
    data = [{"input_ids": [2, 3], "labels": [2, 3]}] * 8
    trainer = hf.Trainer(
        model, quiet_arguments(tmp_path), train_dataset=data, optimizers=(optimizer, None)
    )
    attach(trainer, lp.linear(0.001)).train()
    assert of_group(rates, 0) == falling(0.001, 8)
    assert of_group(rates, 1) == falling(0.016, 8)


@pytest.mark.parametrize("mapped", [0.01, 0.1, 2e-5])
def test_sentence_transformers_keeps_a_mapped_rate(tmp_path, rates, mapped):
    layers = [modules.StaticEmbedding(words(), embedding_dim=4), modules.Dense(4, 4, bias=False)]
    model = st.SentenceTransformer(modules=layers)
    arguments = quiet_arguments(
        tmp_path,
        st.SentenceTransformerTrainingArguments,
        learning_rate=2e-5,
        learning_rate_mapping={"embedding": mapped},
    )
    data = table(sentence1="a b", sentence2="b c", score=0.5)
    trainer = st.SentenceTransformerTrainer(
        model, arguments, data, loss=losses.CosineSimilarityLoss(model)
    )
    attach(trainer, lp.linear(0.01)).train()
    assert of_group(rates, 0) == falling(0.01, 8)
    assert of_group(rates, 1) == falling(mapped, 8)


def test_layer_wise_optimizers(tmp_path):
    """A gradient that never changes moves Adam by its rate, and GaLore by a quarter of that."""
    for stop in (0, 4):
        trainer, moves = make_trainer(
            tmp_path,
            optim="galore_adamw_layerwise",
            optim_target_modules=["linear"],
            optim_args="rank=1",
            adam_epsilon=1e-12,
            save_steps=4,
        )
        attach(trainer, PLAN).train(str(tmp_path / f"checkpoint-{stop}") if stop else None)
        assert moves.of("linear.bias") == falling(0.5, 10, stop, tolerance=1e-4)
        assert moves.of("linear.weight") == falling(0.125, 10, stop, tolerance=1e-4)
        assert logged_rates(trainer) == falling(0.5, 10)


def test_lomo_updates_inside_the_backward_pass(tmp_path):
    for stop in (0, 4):
        trainer, moves = make_trainer(
            tmp_path, optim="lomo", trainer={"model": Line().float()}, save_steps=4
        )
        attach(trainer, lp.linear(0.5, total="1ep"))
        trainer.train(str(tmp_path / f"checkpoint-{stop}") if stop else None)
        assert moves.of() == falling(0.5, 10, stop, tolerance=1e-5)


def test_a_schedule_free_optimizer_warms_up_once(tmp_path):
    def base_sequence(model, optimizer):
        """`z`, which moves by the rate. The weights are an average of it."""
        return {"linear.weight": float(optimizer.state[model.linear.weight].get("z", 0))}

    def build():
        options = {"optim": "schedule_free_adamw", "warmup_steps": 8, "save_steps": 2}
        return make_trainer(tmp_path, moves=Moves(base_sequence), **options)

    expected = [0.125, 0.25, 0.375] + [0.5] * 7
    for stop in (0, 2):
        trainer, moves = build()
        attach(trainer, lp.constant(0.5, warmup=4))
        trainer.train(str(tmp_path / f"checkpoint-{stop}") if stop else None)
        assert moves.of() == pytest.approx(expected[stop:], abs=1e-6)
    with pytest.raises(lp.ScheduleError, match="warmup=8"):
        attach(build()[0], lp.constant(0.5)).train()
