"""Lists of 8 in process against llama-server: the same model, prompts and sampling, side by side."""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from timing import keep_compiled_programs

import lfjax
from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row
from lfjax.data.splits import load_data
from lfjax.generate.candidates import candidate_lists, rows_to_generate
from lfjax.llm.api.addresses import remember_named
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from llama_server import llama_server

TASKS = {
    "geoquery": {"generate.exemplars": 5},
    "cfq": {"generate.exemplars": 15, "generate.exemplar_search": "random"},
}
# llama-server's own defaults would narrow the distribution. It is spared the log-probabilities that we give.
PLAIN_SAMPLING = json.dumps({"top_k": 0, "top_p": 1, "min_p": 0, "logprobs": None})


def measure(name: str, config: Config, sources: list[str], pairs: Exemplars) -> float:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["LFJAX_CACHE"] = empty
        remember_named(config, config.flat())
        llm = open_llm(config.llm, "float32", Ledger(config))
        # One short list first, so that neither side's time holds the loading of its weights.
        list(
            candidate_lists(
                [Row(source="warm up")],
                llm,
                pairs,
                config.override({"generate.exemplars": 0, "generate.candidates": 1}),
            )
        )
        rows, started = [Row(source=source) for source in sources], time.perf_counter()
        lists = [found for _, found in candidate_lists(rows, llm, pairs, config) if not isinstance(found, str)]
        seconds = (time.perf_counter() - started) / len(sources)
    candidates, draws = sum(map(len, lists)), sum(candidate.count or 0 for found in lists for candidate in found)
    print(f"{name:28} {seconds:6.2f} s a list   ({candidates} candidates from {draws} draws)", flush=True)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--server", required=True, help="the llama-server program")
    parser.add_argument("--gguf", required=True, help="SmolLM2-360M-Instruct as a GGUF file")
    parser.add_argument("--lists", type=int, default=32)
    parser.add_argument("--slots", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--passes", type=int, default=1, help="in process; a second shows the time without compilation")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    keep_compiled_programs()
    local = lfjax.load_config(f"{arguments.task}:small").override(TASKS[arguments.task])
    data = load_data(local.data)
    chosen = random.Random(arguments.seed).sample([row.source for row in rows_to_generate(data.rows)], arguments.lists)
    exemplars = Exemplars(data.pairs)

    ours = min(measure("in process", local, chosen, exemplars) for _ in range(arguments.passes))
    theirs = []
    for slots in arguments.slots:
        context = 256 * (local.generate.exemplars + 1) * 3 // 4
        with llama_server(arguments.server, arguments.gguf, slots=slots, context=context) as url:
            api = {
                "base_url": url,
                "endpoint": "completions",
                "extra_body": PLAIN_SAMPLING,
                "concurrency": max(1, slots // 8),
            }
            served = local.override({f"llm.{field}": value for field, value in api.items()})
            theirs.append(measure(f"llama-server, {slots} slots", served, chosen, exemplars))
    print(f"{min(theirs) / ours:.2f}x")
