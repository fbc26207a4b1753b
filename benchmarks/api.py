"""How near the ideal rate lists come from a loopback mock with a fixed delay, and in how much memory."""

import argparse
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

from lfjax import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.public import load_public
from lfjax.data.rows import Row
from lfjax.generate.candidates import candidate_lists
from lfjax.llm.api.addresses import remember_named
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from mock_server import MockServer


def serve(pipe: Connection, delay: float) -> None:
    server = MockServer(lambda body: time.sleep(delay))
    pipe.send(server.url)
    pipe.recv()


def measure(url: str, scratch: Path, count: int, connections: int, delay: float) -> None:
    os.environ["LFJAX_CACHE"] = str(scratch)
    config = Config().override({"llm.model": "openai:mock", "llm.base_url": url, "llm.concurrency": connections})
    remember_named(config, config.flat())
    pairs = Exemplars(load_public("sample/sql")["train"])
    next(pairs.nearest(["SELECT"], 1))  # scikit-learn's import is no part of the rate
    rows = [Row(source=f"{random.Random(number).choice(pairs.sources)} -- {number}") for number in range(count)]
    llm = open_llm(config.llm, "auto", Ledger(config, scratch / "usage.jsonl"))
    started = time.perf_counter()
    for done, (_, found) in enumerate(candidate_lists(rows, llm, pairs, config), 1):
        assert len(found) == config.generate.candidates
        if done % (count // 5) == 0:
            print(f"{done:7,} lists, peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    rate, ideal = count / (time.perf_counter() - started), connections / delay
    print(f"{rate:.0f} lists a second: {rate / ideal:.1%} of the ideal {ideal:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=10_000)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--delay", type=float, default=0.2, help="seconds a reply")
    arguments = parser.parse_args()
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs, arguments.delay), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        measure(ours.recv(), Path(folder), arguments.lists, arguments.connections, arguments.delay)
