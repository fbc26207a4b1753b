"""Lists of 8 with CFQ's real lengths, for the reranker benchmarks."""

import random

from lfjax.config import MetricsConfig
from lfjax.data.neighbours import Pairs
from lfjax.data.public import load_public
from lfjax.data.rows import Row
from lfjax.metrics.labels import label
from lfjax.metrics.scores import open_metrics
from lfjax.rerank.training_lists import neighbour_lists


def cfq_lists(count: int, seed: int) -> list[Row]:
    """Random training queries, each with its own question and those of the 7 most similar queries."""
    pool = random.Random(seed).sample(load_public("cfq/mcd1")["train"], 5000 + count)
    lists = [row for row in neighbour_lists(pool[: 2 * count], Pairs(pool), 1, seed) if len(row.candidates) == 8]
    return label({"train": lists[:count]}, open_metrics(["chrf"], MetricsConfig()))["train"]
