"""One server, through the `openai` client: retries, and what each kind of failure means."""

import contextlib
import email.utils
import json
import random
import threading
import time
from typing import Any

import httpx2
import openai

from lfjax.config import LLMConfig
from lfjax.errors import UserError
from lfjax.llm.api.addresses import address_of, is_users_openai, key_for, key_variable

FIRST_WAIT = 0.5
_LONGEST_WAIT = 60
_LONGEST_REQUESTED_WAIT = 900
_SPENT = ("insufficient_quota", "billing_not_active", "billing_hard_limit_reached")
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent")


class CallFailed(Exception):
    """This call will not succeed, though others may."""


class Rejected(CallFailed):
    """The server found fault with the request itself."""

    def __init__(self, message: str, parameter: str | None) -> None:
        super().__init__(message)
        self.parameter = parameter


class Connection:
    def __init__(self, config: LLMConfig) -> None:
        self.address = address_of(config)
        self.stopping = threading.Event()
        """Set it to end every wait for a retry."""
        self._config, self._key = config, key_for(self.address)
        self._tls = httpx2.create_ssl_context()
        # A client for each thread: one pool of 64 connections spends more time choosing among them than sending.
        self._local = threading.local()

    def models(self) -> list[dict[str, Any]]:
        """What the server says that it serves; nothing, if it will not say."""
        try:
            listed = self._send("/models", None).get("data")
        except Rejected:
            return []
        except CallFailed as error:
            raise UserError(f"The server at {self.address} is not answering ({error}). Check that it runs.") from None
        return [model for model in listed if isinstance(model, dict)] if isinstance(listed, list) else []

    def complete(self, body: dict[str, Any]) -> dict[str, Any]:
        return self._send("/chat/completions" if "messages" in body else "/completions", body)

    def _send(self, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
        for attempt in range(self._config.retries + 1):
            wait = min(FIRST_WAIT * 2**attempt, _LONGEST_WAIT) * random.uniform(0.75, 1)
            try:
                return self._attempt(path, body)
            except openai.APIStatusError as error:
                failure = self._passing_failure(error, listing=body is None)
                wait = self._requested_wait(error.response.headers) or wait
            except openai.APIConnectionError as error:
                failure = CallFailed(self._redact(f"{error} {error.__cause__ or ''}".strip()))
            except ValueError:
                failure = CallFailed("the server's answer is not a completion")
            if attempt == self._config.retries or self.stopping.wait(wait):
                break
        raise failure

    def _attempt(self, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
        # Raw JSON both ways: other servers bend OpenAI's types, and building those costs more than the call.
        client = self._client()
        if body is None:
            response = client.get(path, cast_to=httpx2.Response)
        else:
            response = client.post(path, body=body, cast_to=httpx2.Response)
        answer = json.loads(self._redact(response.text))
        choices = answer.get("choices") if isinstance(answer, dict) else None
        has_choices = isinstance(choices, list) and choices and all(isinstance(choice, dict) for choice in choices)
        if body is not None and not has_choices:
            raise ValueError
        return answer if isinstance(answer, dict) else {}

    def _client(self) -> openai.OpenAI:
        if not hasattr(self._local, "client"):
            hooks = {} if is_users_openai(self.address) else {"request": [self._keep_plain_headers]}
            # A redirect would take the text to an address that the user never named.
            transport = httpx2.Client(verify=self._tls, follow_redirects=False, event_hooks=hooks)
            timeout = httpx2.Timeout(self._config.timeout, connect=10)
            self._local.client = openai.OpenAI(
                api_key=self._key, base_url=self.address, max_retries=0, timeout=timeout, http_client=transport
            )
        return self._local.client

    def _keep_plain_headers(self, request: httpx2.Request) -> None:
        """The client adds the user's OpenAI organisation, project and custom headers from the environment."""
        for name in set(request.headers) - set(_PLAIN_HEADERS):
            del request.headers[name]
        request.headers["authorization"] = f"Bearer {self._key}"

    def _passing_failure(self, error: openai.APIStatusError, *, listing: bool) -> CallFailed:
        """Raises whatever a retry cannot mend."""
        status = error.status_code
        detail = error.body.get("message") if isinstance(error.body, dict) else None
        said = f"HTTP {status}: {' '.join(self._redact(str(detail or error.response.text)).split())[:300]}"
        if status == 402 or error.code in _SPENT or error.type in _SPENT:
            raise UserError(f"The quota at {self.address} is spent ({said}). Add credit; the same command resumes.")
        if status == 401 or (status == 403 and not listing):  # the body is left out: it may quote part of the key
            raise UserError(f"{self.address} refused the key (HTTP {status}). Check {key_variable(self.address)}.")
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            return CallFailed(said)
        if listing or status in (400, 413, 422):
            raise Rejected(said, error.param)
        raise UserError(
            f"{self.address} does not serve this request ({said}). Check llm.model, llm.endpoint and llm.base_url, "
            "which usually ends in /v1."
        )

    def _requested_wait(self, headers: httpx2.Headers) -> float | None:
        readers = [
            lambda: float(headers["retry-after-ms"]) / 1000,
            lambda: float(headers["retry-after"]),
            lambda: email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        ]
        for read in readers:
            with contextlib.suppress(KeyError, ValueError):
                if (seconds := read()) > _LONGEST_REQUESTED_WAIT:
                    raise UserError(
                        f"{self.address} asks for a wait of {seconds:.0f} s. The same command resumes then."
                    )
                return seconds if seconds > 0 else None
        return None

    def _redact(self, text: str) -> str:
        # A key as short as a word is a stand-in, and replacing it would spoil real text.
        return text.replace(self._key, "[key]") if len(self._key) >= 12 else text
