"""Which column of a table of runs holds what."""

from __future__ import annotations

import re

# For each role, its names in tiers. A tier counts only if the table has none from an earlier one.
_TIERS = {
    "params": (
        "non_embedding_params non_embedding_parameters n_params_non_embedding",
        "params parameters n_params num_params n_parameters num_parameters nparams total_params "
        "total_parameters param_count parameter_count model_params model_parameters model_size "
        "params_total",
        "n size",
    ),
    "tokens": (
        "tokens total_tokens train_tokens training_tokens n_tokens num_tokens "
        "token_budget num_train_tokens",
        "tokens_seen seen_tokens consumed_tokens tokens_trained num_input_tokens_seen",
        "d",
    ),
    "samples": (
        "samples total_samples train_samples training_samples n_samples num_samples",
        "samples_seen seen_samples consumed_samples examples_seen",
    ),
    "steps": (
        "steps total_steps train_steps training_steps n_steps num_steps max_steps num_train_steps "
        "num_training_steps max_iters train_iters iters iterations updates max_updates "
        "num_iterations",
        "global_step",
    ),
    "steps_done": ("global_step",),
    "epochs": ("epochs n_epochs num_epochs max_epochs num_train_epochs train_epochs",),
    "batch_tokens": (
        "batch_tokens tokens_per_step tokens_per_batch tokens_per_iter batch_size_tokens "
        "batch_size_in_tokens global_batch_tokens token_batch_size",
    ),
    "batch_size": (
        "global_batch_size global_batch global_train_batch_size total_batch_size gbs "
        "total_train_batch_size effective_batch_size samples_per_step batch_samples",
        "batch_size batchsize batch bs bsz train_batch_size",
        "b",
    ),
    "peak": (
        "peak peak_lr max_lr lr_peak lr_max peak_learning_rate max_learning_rate",
        "lr learning_rate base_lr base_learning_rate optimizer_lr",
        "eta",
    ),
    "loss": (
        "final_val_loss final_eval_loss final_validation_loss",
        "val_loss eval_loss valid_loss validation_loss loss_val loss_eval loss_validation",
        "final_loss test_loss",
        "best_val_loss best_eval_loss min_val_loss val_loss_min eval_loss_min",
        "loss smooth_loss smoothed_loss",
        "train_loss training_loss final_train_loss loss_train",
        "l",
    ),
    "seq_len": (
        "seq_len seq_length sequence_length max_seq_len max_seq_length context_length block_size",
    ),
    "state": ("state status",),
    "diverged": ("diverged",),
    # One fit cannot span two of these.
    "recipe": ("optimizer optim optimizer_name scheduler schedule lr_schedule lr_scheduler_type",),
}
# Sections whose steps, batches and rates are not those of the training run: `warmup.steps`.
_ASIDE = r"warmup|decay|cooldown|eval\w*|val|valid\w*|test|log\w*|save|checkpoint\w*|generat\w*"
_ONLY_ALONE = ("n", "d", "b", "l", "eta", "size")  # `model.d` is no count of tokens
_MULTIPLES = {"k": 1e3, "m": 1e6, "millions": 1e6, "b": 1e9, "billions": 1e9}
_RANKS = {
    role: {name: rank for rank, tier in enumerate(tiers) for name in tier.split()}
    for role, tiers in _TIERS.items()
}


def rank(heading: str, role: str) -> int | None:
    """The tier in which a heading names `role`. Sections, as in `config.optim.lr`, are skipped."""
    heading = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading[:200]).lower()
    if role == "peak" and re.match(r"(train|training|trainer)/|metrics\.|summary\.", heading):
        return None  # the last rate that a run logged, which is not its peak
    sections = re.split(r"[./]", re.sub(r"^(config|params)\.", "", heading))
    if role != "loss" and any(re.fullmatch(_ASIDE, section) for section in sections[:-1]):
        return None
    for first in range(len(sections)):
        name = "_".join(re.findall(r"[^\W_]+", " ".join(sections[first:])))
        if role in ("params", "tokens") and multiple(heading) > 1:
            name = name.rpartition("_")[0].removesuffix("_in")
        if name in _RANKS[role] and (first == 0 or name not in _ONLY_ALONE):
            return _RANKS[role][name]
    return None


def multiple(heading: str) -> float:
    """What a column counts in: a million for "params (M)", and 1 if it does not say."""
    words = re.findall(r"[^\W_]+", heading.lower())
    return _MULTIPLES.get(words[-1], 1) if len(words) > 1 else 1


def candidates(header: list[str], role: str) -> list[str]:
    """The headings that name `role`, best first."""
    ranked = [(rank(heading, role), heading) for heading in header]
    return [heading for _, heading in sorted(pair for pair in ranked if pair[0] is not None)]


def is_known(heading: str) -> bool:
    return any(rank(heading, role) is not None for role in _RANKS)


def mentions_batch(heading: str) -> bool:
    return bool(re.search(r"batch|(?<![a-z])[mg]?bsz?(?![a-z])", heading.lower()))


def multiplies_batch(heading: str) -> bool:
    """Whether it counts accumulation steps, devices or nodes."""
    words = r"accum|grad\w*_acc(?![a-z])|world.?size|(?<![a-z])(n?gpus|n_gpu|devices|n?nodes|nproc)"
    return bool(re.search(words, heading.lower()))


def is_seed(heading: str) -> bool:
    return "seed" in heading.lower()
