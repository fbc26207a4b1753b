"""`lfjax predict` on a long file, with a tiny encoder: the time to its first output, and its memory as it goes."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from workload import many_cfq_lists, write_encoder

import lfjax
from lfjax.data.files import write_rows


def measure(count: int, scratch: Path) -> None:
    lists, encoder = many_cfq_lists(1000), write_encoder("FacebookAI/roberta-base", scratch / "encoder", "tiny")
    write_rows(scratch / "train.jsonl", lists[:200])
    settings = {"data.train": scratch / "train.jsonl", "reranker.model": encoder.name, "reranker.neighbour_lists": 0}
    lfjax.train(
        lfjax.Config().override(settings | {"reranker.epochs": 1, "reranker.layout": "shared"}), scratch / "run"
    )
    short = [row.with_candidates(row.candidates[:2]) for row in lists]
    rows = (short[n % 1000].model_copy(update={"source": f"{short[n % 1000].source} LIMIT {n}"}) for n in range(count))
    write_rows(scratch / "many.jsonl", rows)
    command, started = ["-m", "lfjax", "predict", scratch / "run", scratch / "many.jsonl"], time.perf_counter()
    with psutil.Popen([sys.executable, *command], stdout=subprocess.PIPE) as process:
        for number, _ in enumerate(process.stdout, 1):
            if number in (1, count // 10, count // 2, count * 99 // 100):
                print(
                    f"row {number:,}: {time.perf_counter() - started:.1f} s, {process.memory_info().rss / 1e9:.2f} GB"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="each has two candidates")
    with tempfile.TemporaryDirectory() as folder:
        measure(parser.parse_args().rows, Path(folder))
