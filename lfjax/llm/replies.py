"""The reply cache: no draw is made twice, and none is ever evicted."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

from lfjax.cache import Store, content_key
from lfjax.llm.protocol import LLM, Reply, Request


def cached_sample(llm: LLM, requests: Sequence[Request]) -> Iterator[tuple[int, list[Reply]]]:
    """Yield each request's index and its replies in order of drawing, saving each as it arrives."""
    store = Store("replies")
    keys = [content_key(llm.identity, request.prompt, request.seed) for request in requests]
    unmet: list[tuple[int, Request]] = []
    for index, request in enumerate(requests):
        stored = {number: store.get(f"{keys[index]}/{number}") for number in range(request.max_draws)}
        known = {number: Reply(*json.loads(value)) for number, value in stored.items() if value is not None}
        if request.missing(known):
            unmet.append((index, dataclasses.replace(request, known=known)))
        else:
            yield index, [known[number] for number in request.needed(known)]
    if not unmet:
        return
    for place, replies in llm.sample([request for _, request in unmet]):
        index, request = unmet[place]
        store.put({f"{keys[index]}/{number}": json.dumps(reply).encode() for number, reply in replies.items()})
        yield index, [replies[number] for number in request.needed(replies)]
