"""Fine-tune a T5 on pairs of texts."""

import functools
from collections.abc import Sequence
from pathlib import Path

from lfjax import hosts
from lfjax.config import Precision, Seq2SeqConfig
from lfjax.devices import compute_dtype, rounds_in_training
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.encoder_decoder import EncoderDecoder
from lfjax.models.t5 import load_t5, save_t5
from lfjax.models.teacher_forcing import TeacherForcing
from lfjax.models.vocabulary import Vocabulary, clip
from lfjax.seq2seq.examples import PackedPairs, pairs_loss
from lfjax.training.loop import Schedule, fit

TextPair = tuple[str, str]


def fine_tune(
    name: str,
    checkpoint: Checkpoint,
    train: Sequence[TextPair],
    dev: Sequence[TextPair],
    config: Seq2SeqConfig,
    *,
    seed: int,
    precision: Precision,
    folder: Path,
) -> list[dict[str, float]]:
    """Write the model with the lowest dev loss to `folder`, resuming from there. Returns each epoch's losses."""
    model, vocabulary, dtype = load_t5(checkpoint), Vocabulary(checkpoint), compute_dtype(precision)

    def tokenize(pairs: Sequence[TextPair]) -> list[tuple[list[int], list[int]]]:
        ids = clip([vocabulary.encode(text) for pair in pairs for text in pair], config.max_tokens, name)
        return list(zip(ids[::2], ids[1::2], strict=True))

    held_out = [(source, [target]) for source, target in tokenize(dev)]

    def evaluate(trained: EncoderDecoder) -> dict[str, float]:
        own = TeacherForcing(trained, dtype).logprobs(held_out[hosts.index() :: hosts.count()])
        total = sum(hosts.gather(sum(float(tokens.sum(dtype=float)) for (tokens,) in own)))
        return {"dev_loss": -total / sum(len(target) for _, (target,) in held_out)}

    schedule = Schedule(
        name,
        range(config.epochs),
        config.pairs_per_step,
        config.learning_rate,
        config.patience,
        seed,
        precision,
        decays=True,
        examples_at_once=config.pairs_at_once,
    )
    rounds = rounds_in_training(precision)
    loss = functools.partial(pairs_loss, rate=config.dropout, dtype=dtype, recompute=config.recompute, rounds=rounds)
    examples = PackedPairs(tokenize(train), model.config, config.pairs_per_step)
    result = fit(model, loss, examples, evaluate, schedule, folder / "checkpoints", folder / "tensorboard")
    save_t5(result.best, checkpoint, folder)
    return result.history
