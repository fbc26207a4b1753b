"""Scoring against sentence-transformers' CrossEncoder.predict, in float32, side by side."""

import argparse
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder
from timing import fastest, print_rates, race
from workload import cfq_lists

from lfjax.config import RerankerConfig
from lfjax.devices import matmul_flops
from lfjax.models import bert
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.rerank.model import load_reranker, save_reranker
from lfjax.rerank.scoring import Scorer


def compare(folder: Path, count: int, seed: int, rounds: int) -> None:
    checkpoint = Checkpoint("benchmark", folder, "--model")
    lists = [(row.source, row.texts) for row in cfq_lists(count, seed)]
    pairs = [(source, text) for source, texts in lists for text in texts]
    tokens = sum(map(len, checkpoint.tokenizer.encode_batch(pairs)))
    peer = CrossEncoder(str(folder), num_labels=1, activation_fn=torch.nn.Identity())
    calls: dict[str, Callable[[], Any]] = {
        f"CrossEncoder, batches of {size}": functools.partial(peer.predict, pairs, batch_size=size) for size in (8, 32)
    }
    for layout in ("joint", "shared"):
        calls[layout] = functools.partial(Scorer(checkpoint, RerankerConfig(layout=layout), "float32"), lists)

    timings = race(calls, rounds)
    print(f"{len(lists)} lists, {tokens:,} tokens as pairs")
    print_rates(timings, tokens, "tokens", best := fastest(timings, "CrossEncoder"))
    architecture = bert.BertConfig.of(checkpoint)
    peak = matmul_flops("float32")
    limit = peak / (2 * architecture.layer_parameters * (architecture.layers - 1))
    print(f"The matmul limit for joint, at {peak / 1e9:.0f} GFLOPS: {limit * best.best / tokens:.2f}x")
    print(f"joint differs from the peer by {np.abs(np.ravel(timings['joint'].result) - best.result).max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="FacebookAI/roberta-base")
    parser.add_argument("--lists", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    origin = find_checkpoint(arguments.model, "--model", bert.MODEL_TYPES)
    with tempfile.TemporaryDirectory() as scratch:
        save_reranker(load_reranker(origin, seed=0), origin, Path(scratch))
        compare(Path(scratch), arguments.lists, arguments.seed, arguments.rounds)
