"""A language model behind an API: many calls at once, each saved before another takes its place."""

import functools
import logging
import queue
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from lfjax.cache import content_key
from lfjax.config import LLMConfig
from lfjax.errors import UserError
from lfjax.llm.api.addresses import address_of, is_openai, key_for, require_named
from lfjax.llm.api.choices import read_choice, reasoned, said_in
from lfjax.llm.api.connection import CallFailed, Connection, Rejected
from lfjax.llm.api.dialect import Dialect
from lfjax.llm.api.ledger import Ledger, Usage, estimate_tokens
from lfjax.llm.protocol import Reply, Request

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_TOTALS = 30
# Calls that may fail in a row before the fault is taken to be the server's, not the rows'.
_FAILURES_AT_FIRST, _FAILURES_LATER = 5, 50


class _Call(NamedTuple):
    request: Request
    numbers: list[int]
    worst_case: Usage


class ApiLLM:
    def __init__(self, config: LLMConfig, ledger: Ledger, section: str = "llm") -> None:
        require_named(config, section)
        self.chats = config.endpoint == "chat"
        self._config, self._ledger, self._section = config, ledger, section
        self._dialect = Dialect(config)
        self._has_answered = False
        self._is_known_to_work = False
        self._failures = 0

    @functools.cached_property
    def _connection(self) -> Connection:
        return Connection(self._config)

    @functools.cached_property
    def identity(self) -> str:
        config = self._config
        settings = config.endpoint, float(config.temperature), config.max_tokens, config.extra_body
        return content_key("api", address_of(config), self._served_model(), settings)

    def verify(self) -> None:
        key_for(address_of(self._config))
        _ = self.identity

    def sample(self, requests: Iterable[Request]) -> Iterator[Request]:
        waiting, ready = iter(requests), deque[Request]()
        calls: dict[Future[Any], _Call] = {}
        landed: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        pool, told_at = ThreadPoolExecutor(self._config.concurrency), time.monotonic()
        try:
            while True:
                # The first call goes alone, so that a bad key or an unwelcome field costs one call and not many.
                while len(calls) < (self._config.concurrency if self._has_answered else 1):
                    if not ready:
                        if (request := next(waiting, None)) is None:
                            break
                        self._is_known_to_work |= bool(request.replies)
                        if not request.missing():
                            yield request
                            continue
                        ready.append(request)
                    if (call := self._next_call(ready[0], calls.values())) is None:
                        ready.popleft()
                    elif self._affordable(call, list(calls.values())):
                        future = pool.submit(self._call, call.request, len(call.numbers))
                        calls[future] = call
                        future.add_done_callback(landed.put)
                    else:
                        break
                if not calls:
                    return
                future = landed.get()
                request = self._land(future, calls.pop(future))
                if request.missing() and not request.failure:
                    ready.append(request)
                elif all(call.request is not request for call in calls.values()):
                    yield request
                if time.monotonic() - told_at > _SECONDS_BETWEEN_TOTALS:
                    log.info("So far: %s.", self._ledger.summary())
                    told_at = time.monotonic()
        finally:
            self._save_in_flight(calls)
            pool.shutdown()

    def _served_model(self) -> Any:
        """llama-server answers to any name, so the name alone would not tell its models apart."""
        name = self._config.model.removeprefix("openai:")
        listed = [] if is_openai(address_of(self._config)) else self._connection.models()
        named = [model for model in listed if model.get("id") in (name, f"{name}:latest")]  # Ollama adds the tag
        served = named[0] if named else listed[0] if len(listed) == 1 else {}
        if meta := served.get("meta"):
            return served.get("id"), meta.get("n_params"), meta.get("size")
        return name, None if named else served.get("id"), served.get("root")

    def _next_call(self, request: Request, flying: Iterable[_Call]) -> _Call | None:
        taken = {number for call in flying if call.request is request for number in call.numbers}
        numbers = [number for number in request.missing() if number not in taken][: self._dialect.choices]
        if request.failure or not numbers:
            return None
        # No token is shorter than a byte, and each message has a few of its own.
        worst = Usage(3 * estimate_tokens(request.prompt) + 64, len(numbers) * self._dialect.token_limit(request))
        return _Call(request, numbers, worst)

    def _affordable(self, call: _Call, flying: list[_Call]) -> bool:
        """Whether the budget covers the worst case of this call and of all in flight."""
        if self._config.budget is None and self._config.token_budget is None:
            return True
        at_risk = Usage(*map(sum, zip(*(each.worst_case for each in [call, *flying]), strict=True)))
        affordable = self._ledger.allows(self._section, at_risk)
        if not affordable and not flying:
            raise UserError(
                f"The next call could pass the budget, after {self._ledger.summary()}. Every reply is saved: "
                "raise llm.budget or llm.token_budget, and the same command resumes."
            )
        return affordable

    def _call(self, request: Request, draws: int) -> tuple[list[Reply], Usage]:
        """Runs in a worker thread. It may give fewer replies than were asked for."""
        while True:
            body = self._dialect.body(request, draws)
            try:
                return self._read(self._connection.complete(body), body, request)
            except Rejected as error:
                if not self._dialect.learn_rejection(body, error):
                    raise

    def _read(self, answer: dict[str, Any], body: dict[str, Any], request: Request) -> tuple[list[Reply], Usage]:
        choices, counted = answer["choices"], answer.get("usage") or {}
        self._dialect.learn_answer(body, len(choices), counted.get("completion_tokens") or 0)
        hidden_reasoning = (counted.get("completion_tokens_details") or {}).get("reasoning_tokens")
        replies = []
        for choice in choices:
            reply = read_choice(choice, request.form, chat=self.chats)
            ran_out = not reply.text and choice.get("finish_reason") == "length"
            if ran_out and (hidden_reasoning or reasoned(choice)) and self._dialect.make_room_to_reason(body):
                continue
            if reply.text and reply.logprob is None and body.get("logprobs"):
                self._dialect.tell("logprobs", "ignores")
            if "stop" in body and "\n" in said_in(choice):
                self._dialect.tell("stop", "ignores")
            replies.append(reply)
        written = sum(estimate_tokens(said_in(choice)) for choice in choices)
        output_tokens = counted.get("completion_tokens") or written  # some servers count nothing
        return replies, Usage(counted.get("prompt_tokens") or estimate_tokens(request.prompt), output_tokens)

    def _land(self, future: Future[Any], call: _Call) -> Request:
        try:
            self._save(call, *future.result())
            self._has_answered, self._is_known_to_work, self._failures = True, True, 0
        except CallFailed as error:
            call.request.failure = str(error)
            # Once the server has answered, now or in an earlier run, a rejection is about its row alone.
            self._failures += not (self._is_known_to_work and isinstance(error, Rejected))
            if self._failures >= (_FAILURES_LATER if self._has_answered else _FAILURES_AT_FIRST):
                raise UserError(
                    f"{self._failures} calls in a row to {self._connection.address} failed, the last with: {error}. "
                    "Every reply is saved, and the same command resumes."
                ) from None
        return call.request

    def _save(self, call: _Call, replies: list[Reply], usage: Usage) -> None:
        call.request.record(dict(zip(call.numbers, replies, strict=False)))
        self._ledger.add(self._section, usage)

    def _save_in_flight(self, calls: dict[Future[Any], _Call]) -> None:
        """Whatever stopped the run, these are paid for."""
        if calls:
            log.info("Waiting for the %d calls in flight, to save their replies.", len(calls))
            self._connection.stopping.set()
            for future, call in calls.items():
                if future.exception() is None:
                    self._save(call, *future.result())
            self._connection.stopping.clear()
