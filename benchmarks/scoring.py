"""Scoring against sentence-transformers' CrossEncoder.predict, in float32, side by side."""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder
from workload import cfq_lists

from lfjax.config import RerankerConfig
from lfjax.devices import matmul_flops
from lfjax.models import bert
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.rerank.model import load_reranker, save_reranker
from lfjax.rerank.scoring import Scorer


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def compare(folder: Path, count: int, seed: int, repeats: int) -> None:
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

    runs = [{name: timed(call) for name, call in calls.items()} for _ in range(1 + repeats)]
    best = {name: min(run[name][0] for run in runs) for name in calls}
    peer_name = min((name for name in calls if name.startswith("Cross")), key=best.__getitem__)
    print(f"{len(lists)} lists, {tokens:,} tokens as pairs")
    for name, seconds in best.items():
        rate, ratio, first = tokens / seconds, best[peer_name] / seconds, runs[0][name][0]
        print(f"{name:28} {seconds:6.2f} s {rate:6.0f} tokens/s {ratio:5.2f}x   (first call {first:.2f} s)")
    architecture = bert.BertConfig.of(checkpoint)
    peak = matmul_flops("float32")
    limit = peak / (2 * architecture.layer_parameters * (architecture.layers - 1))
    print(f"The matmul limit for joint, at {peak / 1e9:.0f} GFLOPS: {limit * best[peer_name] / tokens:.2f}x")
    print(f"joint differs from the peer by {np.abs(np.ravel(runs[0]['joint'][1]) - runs[0][peer_name][1]).max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="FacebookAI/roberta-base")
    parser.add_argument("--lists", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    origin = find_checkpoint(arguments.model, "--model", bert.MODEL_TYPES)
    with tempfile.TemporaryDirectory() as scratch:
        save_reranker(load_reranker(origin, seed=0), origin, Path(scratch))
        compare(Path(scratch), arguments.lists, arguments.seed, arguments.repeats)
