"""A language model that runs in this process."""

import functools
from collections.abc import Iterator, Sequence

from lfjax.cache import content_key, content_seed
from lfjax.config import LLMConfig, Precision
from lfjax.devices import compute_dtype
from lfjax.errors import UserError
from lfjax.llm.protocol import Reply, Request
from lfjax.models import llama
from lfjax.models.checkpoint import find_checkpoint
from lfjax.models.decoding import Draw, Job, decode

_MAX_SEATS = 32


class LocalLLM:
    """Completes a prompt up to the end of the line. The weights load at the first draw."""

    def __init__(self, config: LLMConfig, precision: Precision) -> None:
        self._config = config
        self._dtype = compute_dtype(precision)
        self.checkpoint = find_checkpoint(config.model, "llm.model", llama.MODEL_TYPES)
        self.architecture = llama.LlamaConfig.of(self.checkpoint)
        self._tokenizer = self.checkpoint.tokenizer
        self._special = {token for token, added in self._tokenizer.get_added_tokens_decoder().items() if added.special}
        self._stops = functools.cache(lambda token: token in self._special or "\n" in self._tokenizer.decode([token]))

    @functools.cached_property
    def identity(self) -> str:
        settings = float(self._config.temperature), self._config.max_tokens, self._dtype.name
        return content_key("local", self.checkpoint.fingerprint, settings)

    @functools.cached_property
    def _model(self) -> llama.Llama:
        return llama.load_llama(self.checkpoint, self._dtype)

    def sample(self, requests: Sequence[Request]) -> Iterator[tuple[int, dict[int, Reply]]]:
        replies = [dict(request.known) for request in requests]
        jobs = [self._job(request, so_far) for request, so_far in zip(requests, replies, strict=True)]
        finished = decode(
            self._model,
            jobs,
            seats=min(max(request.distinct for request in requests), _MAX_SEATS),
            max_tokens=self._config.max_tokens,
            temperature=float(self._config.temperature),
            stops=self._stops,
        )
        for index, _ in finished:
            yield index, replies[index]

    def _job(self, request: Request, replies: dict[int, Reply]) -> Job:
        prompt = self._tokenizer.encode(request.prompt).ids
        if len(prompt) + self._config.max_tokens > self.architecture.context:
            raise UserError(
                f"A prompt of {len(prompt)} tokens and a reply of {self._config.max_tokens} exceed the "
                f"{self.architecture.context} that {self._config.model} takes. Lower generate.exemplars or "
                f"llm.max_tokens, or shorten the source at the end of: ...{request.prompt[-120:]!r}"
            )

        def wanted(draws: list[Draw]) -> list[int]:
            for number, draw in enumerate(draws):
                if draw.done and number not in replies:
                    replies[number] = self._reply(draw)
            return request.missing(replies)

        return Job(prompt, [content_seed(request.seed, number) for number in range(request.max_draws)], wanted)

    def _reply(self, draw: Draw) -> Reply:
        text = self._tokenizer.decode(draw.tokens).partition("\n")[0].strip() if draw.ended else ""
        return Reply(text, draw.logprob / len(draw.tokens))
