"""The reply cache: no draw is made twice, and none is ever evicted."""

import functools
import json
from collections.abc import Iterable, Iterator

from lfjax.cache import Store, content_key
from lfjax.llm.protocol import LLM, Reply, Request


def with_cache(llm: LLM, requests: Iterable[Request]) -> Iterator[Request]:
    """The requests, each holding the draws made for it before, and saving new ones as they are recorded."""
    store = Store("replies")
    for request in requests:
        prefix = content_key(llm.identity, request.prompt, request.seed, request.form, request.texts_a_draw) + "/"
        request.replies = _read(store, prefix)
        request.save = functools.partial(_save, store, prefix)
        yield request


def _read(store: Store, prefix: str) -> dict[int, Reply]:
    return {int(number): Reply(*json.loads(value)) for number, value in store.under(prefix).items()}


def _save(store: Store, prefix: str, fresh: dict[int, Reply]) -> dict[int, Reply]:
    store.put({f"{prefix}{number}": json.dumps(reply).encode() for number, reply in fresh.items()})
    return _read(store, prefix)
