"""The request that a server accepts, learnt from what it rejects or ignores."""

import json
import logging
import re
import threading
from typing import Any

from lfjax.config import LLMConfig
from lfjax.llm.api.connection import Rejected
from lfjax.llm.protocol import Request, as_messages, as_text

log = logging.getLogger(__name__)

_REASONING_TOKENS = 4096
_MAX_CHOICES = 128
_CONSEQUENCES = {
    "temperature": "it samples at its own",
    "stop": "replies are cut here",
    "logprobs": "the generator and combined methods are unavailable",
}


class Dialect:
    def __init__(self, config: LLMConfig) -> None:
        self.choices = _MAX_CHOICES
        """The most draws that one call can give."""
        self._config, self._extra = config, json.loads(config.extra_body or "{}")
        # Ollama reads only this name, and in silence; a model that wants the newer one says so.
        self._limit_name = "max_tokens"
        self._reasoning_tokens = 0
        self._dropped: set[str] = set()
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def token_limit(self, request: Request) -> int:
        return self._config.max_tokens * request.texts_a_draw + self._reasoning_tokens

    def body(self, request: Request, draws: int) -> dict[str, Any]:
        config, one_line = self._config, request.form == "line"
        body: dict[str, Any] = {"model": config.model.removeprefix("openai:"), "temperature": config.temperature}
        if config.endpoint == "chat":
            # No stop here: it could end the reply inside its reasoning, which would then pass for the answer.
            body["messages"] = [message._asdict() for message in as_messages(request.prompt)]
            body |= {"logprobs": True} if one_line else {}
        else:
            body["prompt"] = as_text(request.prompt)
            body |= {"logprobs": 1, "stop": ["\n"]} if one_line else {}
        body[self._limit_name] = self.token_limit(request)
        if (choices := min(draws, self.choices)) > 1:  # some models refuse even n=1
            body["n"] = choices
        return {name: value for name, value in body.items() if name not in self._dropped} | self._extra

    def learn_rejection(self, body: dict[str, Any], error: Rejected) -> bool:
        """Whether the request is worth sending again, now that the dialect has changed."""
        said = str(error).partition(": ")[2]
        suspects = [name for name in ("max_tokens", *_CONSEQUENCES, "n") if name in body and name not in self._extra]
        named = (name for name in suspects if re.search(rf"(?<![\w\\]){name}(?:_cmpl)?\b", said))
        parameter = error.parameter if error.parameter in suspects else next(named, None)
        if parameter == "n":
            # A server with a limit names it, as in "between 1 and 4".
            allowed = [int(number) for number in re.findall(r"\b\d{1,3}\b", said) if 0 < int(number) < body["n"]]
            self._limit_choices(max(allowed, default=1), "rejects")
        elif parameter == "max_tokens":
            if re.search("context|too large|at most", said):  # it is the value that is at fault
                return False
            self._rename_limit("rejects")
        elif parameter:
            self._dropped.add(parameter)
            self.tell(parameter, "rejects")
        return parameter is not None

    def learn_answer(self, body: dict[str, Any], choices: int, output_tokens: int) -> None:
        if choices < body.get("n", 1):
            self._limit_choices(choices, "ignores")
        if output_tokens > choices * (body.get("max_tokens", output_tokens) + 2):
            self._rename_limit("ignores")

    def make_room_to_reason(self, body: dict[str, Any]) -> bool:
        """After reasoning used up a reply's tokens: whether another try would have more."""
        self._reasoning_tokens = _REASONING_TOKENS
        self._say("reasoning", f"reasons before it answers: each reply gets {_REASONING_TOKENS} more tokens")
        return max(body.get(name, 0) for name in ("max_tokens", "max_completion_tokens")) <= _REASONING_TOKENS

    def tell(self, parameter: str, fault: str) -> None:
        self._say(parameter, f"{fault} `{parameter}`: {_CONSEQUENCES[parameter]}")

    def _limit_choices(self, choices: int, fault: str) -> None:
        self.choices = min(self.choices, choices)
        self._say("n", f"{fault} `n` above {self.choices}: lists are filled by more calls")

    def _rename_limit(self, fault: str) -> None:
        self._limit_name = "max_completion_tokens"
        self._say("limit", f"{fault} `max_tokens`: it is sent `max_completion_tokens`")

    def _say(self, topic: str, news: str) -> None:
        with self._lock:
            if topic not in self._told:
                self._told.add(topic)
                log.warning("%s %s.", self._config.model, news)
