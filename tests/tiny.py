"""Small models and rows for the tests."""

import io
import json
import random

import numpy as np
import safetensors.numpy
import sentencepiece
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from lfjax import Config
from lfjax.data.rows import Row
from lfjax.models import bert, encoder_decoder, llama, t5, weights
from lfjax.models.checkpoint import Checkpoint

WORDS = ["river", "state", "city", "lake", "peak", "road", "port", "park"]


def byte_tokenizer():
    """RoBERTa's special tokens, then one token for each byte."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    vocabulary = {token: n for n, token in enumerate([*special, *sorted(pre_tokenizers.ByteLevel.alphabet())])}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def _write(folder, config, tokenizer, build, renames, spread):
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer.save(str(folder / "tokenizer.json"))
    rng = np.random.default_rng(0)

    def value(path, shape):
        return (path.endswith("norm.weight") + rng.normal(0, spread, shape)).astype(np.float32)

    model = weights.fill(build(Checkpoint("tiny", folder, "tiny")), value)
    safetensors.numpy.save_file(weights.export(model, renames), folder / "model.safetensors")
    return folder


def write_encoder(folder):
    config = {
        "model_type": "roberta", "vocab_size": 260, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3,
        "num_attention_heads": 2, "max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5,
    }  # fmt: skip
    return _write(folder, config, byte_tokenizer(), lambda c: bert.Encoder(bert.BertConfig.of(c)), bert.RENAMES, 0.15)


def write_llm(folder):
    """A model over a few characters, so that its draws end soon and often repeat."""
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(["</s>", *"\nabcde "])}, [], unk_token="e"))
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.decoder = decoders.Fuse()
    config = {
        "model_type": "llama", "vocab_size": 8, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5,
    }  # fmt: skip
    return _write(folder, config, tokenizer, lambda c: llama.Llama(llama.LlamaConfig.of(c)), llama.RENAMES, 0.15)


def write_t5(folder):
    config = {
        "model_type": "t5", "vocab_size": 260, "d_model": 32, "d_ff": 48, "d_kv": 8, "num_heads": 2, "num_layers": 1,
        "decoder_start_token_id": 1, "eos_token_id": 2, "relative_attention_num_buckets": 8,
    }  # fmt: skip
    (folder / "config.json").write_text(json.dumps(config))
    shape = t5.architecture(Checkpoint("tiny", folder, "tiny"))
    return _write(
        folder, config, byte_tokenizer(), lambda _: encoder_decoder.EncoderDecoder(shape), t5.renames(shape), 0.15
    )


def write_sentencepiece(path, **settings):
    """A model of a few Latin letters, with T5's special tokens. Returns its size."""
    rng, model = random.Random(0), io.BytesIO()
    lines = [
        " ".join(rng.choices([*WORDS, *"0123456789%;().?éABC", "quiz", "jumb", "fox", "wh", "ng"], k=9))
        for _ in range(200)
    ]
    special = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "vocab_size": 60, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **special | settings)
    path.write_bytes(model.getvalue())
    return (special | settings)["vocab_size"]


def rated_rows(count, seed=0):
    """Lists in which the good candidate is plain and the others carry noise, which a tiny model can learn."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        word = rng.choice(WORDS)
        texts = [f"the {word} {number}", f"ZZZZ {word} ZZ", f"ZQZQZQZQ {number}", f"ZZ QQ ZZ {word[0]}"]
        rng.shuffle(texts)
        rows.append(
            {"id": number, "source": f"{word}({number})", "reference": f"the {word} {number}", "candidates": texts}
        )
    return rows


def flawed_rows(count, flaw="Z "):
    rng = random.Random(0)
    texts = [f"{rng.choice(WORDS)} {number}" for number in range(count)]
    return [{"source": text, "reference": text, "candidates": [flaw + text]} for text in texts]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def config(encoder_folder, changes):
    quick = {
        "precision": "float32",  # so that an accelerator's results can be held against a CPU's
        "reranker.model": str(encoder_folder),
        "quality.metrics": ("chrf",),
        "reranker.epochs": 6,
        "reranker.head_epochs": 2,
        "reranker.learning_rate": 3e-3,
        "reranker.lists_per_step": 4,
        "reranker.neighbour_lists": 0,
        "evaluate.resamples": 200,
    }
    return Config().override(quick | changes)


def flags(config):
    """The command-line arguments that give `config`."""
    default = Config().flat()
    spelt = {
        name: ",".join(v) if isinstance(v, tuple) else v for name, v in config.flat().items() if v != default[name]
    }
    return [f"--config.{name}={value}" for name, value in spelt.items()]


def labelled_rows(count):
    rows = [Row.model_validate(row) for row in rated_rows(count)]
    return [row.with_column("quality", [float(text in row.references) for text in row.texts]) for row in rows]


def randomised(model, torch):
    """A PyTorch model's fresh biases are 0 and its norms are 1, which would hide a fault in either."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model.eval()
