"""One server, through the `openai` client: retries, and what each kind of failure means."""

import contextlib
import email.utils
import json
import random
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx2
import openai

from lfjax.config import LLMConfig
from lfjax.errors import UserError
from lfjax.llm.api.addresses import address_of, is_users_openai, key_for
from lfjax.llm.api.redaction import Redactor

T = TypeVar("T")

FIRST_WAIT = 0.5
ABOUT_THE_BODY = (400, 403, 413, 422, 451)
"""The statuses by which servers refuse an option or a prompt."""
_LONGEST_WAIT = 60
_LONGEST_REQUESTED_WAIT = 900
_SPENT = ("insufficient_quota", "billing_not_active", "billing_hard_limit_reached")
_GATEWAY_TIMEOUTS = (504, 524)
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent")


class CallFailed(Exception):
    """This call will not succeed, though others may."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Unavailable(CallFailed):
    """A fault that may pass. If `maybe_billed`, the server may have done the work without our hearing of it."""

    def __init__(self, reason: str, status: int | None = None, *, maybe_billed: bool = False) -> None:
        super().__init__(reason, status)
        self.maybe_billed = maybe_billed
        self.wait: float | None = None


class Rejected(CallFailed):
    """The server found fault with the request itself."""

    def __init__(self, reason: str, status: int, parameter: str | None, code: str | None) -> None:
        super().__init__(reason, status)
        self.parameter, self.code = parameter, code


class Connection:
    def __init__(self, config: LLMConfig, section: str) -> None:
        self.address = address_of(config)
        self.stopping = threading.Event()
        """Set it to end every wait for a retry."""
        self._config, self._key = config, key_for(self.address, section)
        self.redactor = Redactor(self._key)
        self._tls = httpx2.create_ssl_context()
        # A client for each thread: one pool of 64 connections spends more time choosing among them than sending.
        self._local = threading.local()

    def models(self) -> list[dict[str, Any]]:
        """What the server says that it serves; nothing, if it will not say."""

        def ask(client: openai.OpenAI) -> Any:
            return client.get("/models", cast_to=httpx2.Response).json()

        try:
            answer = self.retrying(lambda: self.once(ask))
        except Rejected:  # a key may be good for completions alone
            return []
        except CallFailed as error:
            raise UserError(f"The server at {self.address} is not answering ({error}). Check that it runs.") from None
        listed = answer.get("data") if isinstance(answer, dict) else None
        return [model for model in listed if isinstance(model, dict)] if isinstance(listed, list) else []

    def complete(self, body: dict[str, Any]) -> dict[str, Any]:
        """One attempt at a completion."""

        def post(client: openai.OpenAI) -> Any:
            # Raw JSON both ways: other servers bend OpenAI's types, and building those costs more than the call.
            response = client.post(path_of(body), body=body, cast_to=httpx2.Response)
            return json.loads(self.redactor.reply(response.text))

        return self.completion(200, self.once(post))

    def completion(self, status: int, answer: Any) -> dict[str, Any]:
        """The answer, if it is a completion. Otherwise it raises what the answer stands for."""
        if status != 200:
            raise self.failure(status, answer)
        fields = answer if isinstance(answer, dict) else {}
        if fields.get("error"):  # OpenRouter has sent its 200 before the model starts
            code = str(_error_fields(answer).get("code"))
            raise self.failure(int(code) if code.isdecimal() and 400 <= int(code) < 600 else 200, answer)
        choices = fields.get("choices")
        if not (isinstance(choices, list) and choices and all(isinstance(choice, dict) for choice in choices)):
            raise Unavailable(f"the server's answer is not a completion: {self.reason(answer)}", maybe_billed=True)
        return fields

    def retrying(self, attempt: Callable[[], T], retries: int | None = None) -> T:
        for number in range(self._config.retries if retries is None else retries):
            try:
                return attempt()
            except Unavailable as error:
                backoff = min(FIRST_WAIT * 2**number, _LONGEST_WAIT) * random.uniform(0.75, 1)
                if self.stopping.wait(error.wait or backoff):
                    raise
        return attempt()

    def once(self, use: Callable[[openai.OpenAI], T]) -> T:
        """Use the client, and turn its errors into ours, which never quote the key."""
        failure: Exception
        try:
            return use(self._client())
        except openai.APIStatusError as error:
            try:
                failure = self.failure(error.status_code, error.response.json())
            except ValueError:
                failure = self.failure(error.status_code, error.response.text)
            if isinstance(failure, Unavailable):
                failure.wait = self._requested_wait(error.response.headers)
        except openai.APIConnectionError as error:
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            failure = Unavailable(self.reason(f"{error} {error.__cause__ or ''}"), maybe_billed=not unsent)
        except ValueError:
            failure = Unavailable("the server's answer is not JSON", maybe_billed=True)
        raise failure  # outside the handlers, so that no traceback shows the original

    def failure(self, status: int, answer: Any) -> CallFailed | UserError:
        fields = _error_fields(answer)
        said = f"HTTP {status}: {self.reason(answer)}"
        if status == 402 or fields.get("code") in _SPENT or fields.get("type") in _SPENT:
            return UserError(f"The quota at {self.address} is spent ({said}). Add credit; the same command resumes.")
        if status in (200, 408, 409, 429) or (status >= 500 and status != 501):
            return Unavailable(said, status, maybe_billed=status in _GATEWAY_TIMEOUTS)
        return Rejected(said, status, fields.get("param"), fields.get("code"))

    def reason(self, answer: Any) -> str:
        """What the server said of a failure, on one line and without the key."""
        fields = _error_fields(answer)
        said = str(fields.get("message") or answer)
        if isinstance(details := fields.get("metadata"), dict):  # OpenRouter's own message is a general one
            said = " ".join([said, *(f"({details[name]})" for name in ("reasons", "raw") if details.get(name))])
        return " ".join(self.redactor.error(said).split())[:400].encode(errors="replace").decode()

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
                    ) from None
                return seconds if seconds > 0 else None
        return None


def path_of(body: dict[str, Any]) -> str:
    return "/chat/completions" if "messages" in body else "/completions"


def _error_fields(answer: Any) -> dict[str, Any]:
    if isinstance(answer, list) and answer:  # Gemini puts its error in a list
        answer = answer[0]
    error = answer.get("error") or answer if isinstance(answer, dict) else answer
    return error if isinstance(error, dict) else {"message": error}
