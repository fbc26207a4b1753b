"""Read one choice of a response, in the chat shape or the completions shape."""

import itertools
import math
import statistics
from typing import Any

from lfjax.llm.answers import shows_reasoning, usable_text
from lfjax.llm.protocol import Form, Reply

_BROKEN_OFF = ("length", "content_filter", "tool_calls", "function_call", "abort", "error")
# OpenAI reports -9999 for any token outside its top 20. This is about what such a token has.
_SENTINEL, _UNLIKELY = -9999.0, -12.0


def said_in(choice: dict[str, Any]) -> str:
    said = _message(choice).get("content") or choice.get("text") or ""
    if isinstance(said, list):
        said = "".join(part.get("text", "") for part in said if isinstance(part, dict) and part.get("type") == "text")
    return str(said).encode(errors="replace").decode()  # JSON can spell half a character


def reasoned(choice: dict[str, Any]) -> bool:
    message = _message(choice)
    return bool(message.get("reasoning_content") or message.get("reasoning")) or shows_reasoning(said_in(choice))


def read_choice(choice: dict[str, Any], form: Form, *, chat: bool) -> Reply:
    ended = choice.get("finish_reason") not in _BROKEN_OFF
    text = "" if _message(choice).get("refusal") else usable_text(said_in(choice), form, chat=chat, ended=ended)
    return Reply(text, _mean_logprob(choice, text) if text else None)


def _message(choice: dict[str, Any]) -> dict[str, Any]:
    message = choice.get("message")
    return message if isinstance(message, dict) else {}


def _mean_logprob(choice: dict[str, Any], text: str) -> float | None:
    """The mean over the tokens of `text` alone, without any reasoning before it or lines after it."""
    tokens = _tokens(choice.get("logprobs"))
    whole, wanted = b"".join(piece for piece, _ in tokens), text.encode()
    start = whole.rfind(wanted) if reasoned(choice) else whole.find(wanted)
    if start >= 0:
        ends = itertools.accumulate(len(piece) for piece, _ in tokens)
        tokens = [t for t, end in zip(tokens, ends, strict=True) if start < end < start + len(wanted) + len(t[0])]
    elif reasoned(choice) or said_in(choice).strip() != text:
        return None  # the server spells its tokens its own way, and they cover more than the text
    values = [value for _, value in tokens if isinstance(value, int | float) and not math.isnan(value)]
    return statistics.fmean(_UNLIKELY if value <= _SENTINEL else value for value in values) if values else None


def _tokens(logprobs: Any) -> list[tuple[bytes, Any]]:
    if not isinstance(logprobs, dict):
        return []
    if content := logprobs.get("content"):  # llama-server uses the chat shape on both endpoints
        return [(bytes(item.get("bytes") or _utf8(item.get("token"))), item.get("logprob")) for item in content]
    values = logprobs.get("token_logprobs") or []
    return list(zip(map(_utf8, logprobs.get("tokens") or [""] * len(values)), values, strict=False))


def _utf8(token: str | None) -> bytes:
    return (token or "").encode(errors="replace")
