"""The reply cache: no draw is made twice, and none is ever evicted."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator

from lfjax import hosts
from lfjax.cache import Store, content_key
from lfjax.llm.protocol import LLM, Reply, Request


def answered(llm: LLM, requests: Iterable[Request]) -> Iterator[Request]:
    """The requests once they are met or have failed, in any order. Their names must differ.

    Each host makes the calls for its own share, and hears of the others' when all have finished.
    """
    if hosts.count() == 1:
        yield from llm.sample(with_cache(llm, requests))
        return
    others, outcomes = [], {}

    def own() -> Iterator[Request]:
        for request in requests:
            if hosts.owns(request.name):
                yield request
            else:
                others.append(dataclasses.replace(request, prompt=""))

    for request in llm.sample(with_cache(llm, own())):
        outcomes[request.name] = list(request.replies.items()), request.failure
        yield request
    heard = {name: outcome for some in hosts.gather(outcomes) for name, outcome in some.items()}
    for request in others:
        replies, failure = heard[request.name]
        yield dataclasses.replace(
            request, replies={number: Reply(*reply) for number, reply in replies}, failure=failure
        )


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
