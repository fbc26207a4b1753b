"""A model on a server: what plain calls and batches have in common."""

import functools
import json
from collections.abc import Callable
from typing import Any

from lfjax.cache import content_key
from lfjax.config import LLMConfig
from lfjax.errors import UserError
from lfjax.llm.api.addresses import address_of, is_openai, key_for, key_variable, require_named
from lfjax.llm.api.completions import Reader
from lfjax.llm.api.connection import ABOUT_THE_BODY, CallFailed, Connection, Rejected
from lfjax.llm.api.dialect import Dialect, Style
from lfjax.llm.api.ledger import Ledger, Usage
from lfjax.llm.protocol import Message, Prompt, Request

FAILURES_BEFORE_A_CHECK = 5
"""After this many rows in a row have failed, a call with a harmless prompt shows whether the server is at fault."""


class ServedLLM:
    def __init__(self, config: LLMConfig, ledger: Ledger, section: str = "llm") -> None:
        require_named(config, section)
        self.chats = config.endpoint == "chat"
        self._config, self._ledger, self._section = config, ledger, section
        self._dialect = Dialect(config)

    @functools.cached_property
    def identity(self) -> str:
        config = self._config
        settings = config.endpoint, float(config.temperature), config.max_tokens, config.extra_body
        return content_key("api", address_of(config), self._served_model(), settings)

    def verify(self) -> None:
        key_for(address_of(self._config), self._section)
        _ = self.identity

    def sent_prompt(self, request: Request) -> Prompt:
        body = self._dialect.body(request, 1, self._dialect.style)
        return tuple(Message(**message) for message in body["messages"]) if self.chats else body["prompt"]

    @functools.cached_property
    def _connection(self) -> Connection:
        return Connection(self._config, self._section)

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self._dialect, self._connection)

    def _served_model(self) -> Any:
        """llama-server answers to any name, so the name alone would not tell its models apart."""
        name = self._config.model.removeprefix("openai:")
        listed = [] if is_openai(address_of(self._config)) else self._connection.models()
        named = [model for model in listed if model.get("id") in (name, f"{name}:latest")]  # Ollama adds the tag
        served = named[0] if named else listed[0] if len(listed) == 1 else {}
        if meta := served.get("meta"):
            return served.get("id"), meta.get("n_params"), meta.get("size")
        return name, None if named else served.get("id"), served.get("root")

    def _output_limit(self, request: Request, draws: int, style: Style) -> int:
        return min(draws, style.choices) * self._dialect.token_limit(request, style)

    def _worst_case(self, request: Request, draws: int, style: Style) -> Usage:
        body = self._dialect.body(request, draws, style)
        texts = [message["content"] for message in body["messages"]] if self.chats else [body["prompt"]]
        # No token is shorter than a byte. Each message has a few of its own, and a schema has far fewer than bytes.
        input_tokens = (
            sum(len(text.encode()) for text in texts) + 64 + len(json.dumps(body.get("response_format"))) // 3
        )
        return Usage(input_tokens, self._output_limit(request, draws, style) + 2 * self._ledger.excess(self._section))

    def _require_served(self, error: CallFailed) -> None:
        """Stop at a refusal that is about the key, the address or the model, since every row would meet it."""
        address = self._connection.address
        if error.status == 401:
            variable = key_variable(address, self._section)
            raise UserError(f"{address} refused the key ({error}). Check {variable}.") from None
        if isinstance(error, Rejected) and error.status not in ABOUT_THE_BODY and not self._dialect.is_proven:
            raise UserError(
                f"{address} does not serve this request ({error}). Check llm.model, llm.endpoint and "
                "llm.base_url, which usually ends in /v1."
            ) from None

    def _require_working(self, failed: Request, call: Callable[[Request], object]) -> None:
        """Stop unless the server answers a harmless prompt. No wording of an error tells an outage from a bad row."""
        task = failed.task._replace(source="1", examples=())
        prompt = f"Answer in one word.\n{task.source_label}: 1\n{task.text_label}:"
        try:
            call(Request(prompt, 0, 1, 1, task=task, key=content_key(self.identity, prompt)))
        except CallFailed as error:
            raise UserError(
                f"The {self._section}'s calls failed, and {self._connection.address} answers none at all: {error}. "
                "Check the server, the key and the balance. Every reply is saved, and the same command resumes."
            ) from None
