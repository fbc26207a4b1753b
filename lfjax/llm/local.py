"""A language model that runs in this process."""

import functools
import itertools
import weakref
from collections.abc import Iterable, Iterator

from lfjax.cache import content_key, content_seed
from lfjax.config import LLMConfig, Precision, field_name
from lfjax.decoding.llama_slots import LlamaSlots
from lfjax.decoding.loop import decode
from lfjax.decoding.searches import Draw, Job
from lfjax.devices import compute_dtype
from lfjax.llm.answers import read_reply
from lfjax.llm.chat_template import ChatTemplate
from lfjax.llm.protocol import Message, Prompt, RawReply, Reply, Request, as_text
from lfjax.models import llama
from lfjax.models.checkpoint import find_checkpoint

_MAX_BRANCHES = 32
_REQUESTS_AT_ONCE = 2048
_EVERY_ROLE = tuple(Message(role, "text") for role in ("system", "user", "assistant", "user"))

# The generator, the judge and the interpreter are often one model, whose weights should load once.
_loaded: weakref.WeakValueDictionary[tuple[str, str], llama.Llama] = weakref.WeakValueDictionary()


class LocalLLM:
    """The weights load at the first draw."""

    chats = False

    def __init__(self, config: LLMConfig, precision: Precision, section: str = "llm") -> None:
        self._config = config
        self._dtype = compute_dtype(precision)
        self.checkpoint = find_checkpoint(config.model, field_name(section, "model"), llama.MODEL_TYPES)
        self._context = llama.LlamaConfig.of(self.checkpoint).context
        self._tokenizer = self.checkpoint.tokenizer
        self._framer = ChatTemplate(self.checkpoint)
        self._special = {token for token, added in self._tokenizer.get_added_tokens_decoder().items() if added.special}
        self._ends_line = functools.cache(lambda t: t in self._special or "\n" in self._tokenizer.decode([t]))

    @functools.cached_property
    def identity(self) -> str:
        settings = float(self._config.temperature), self._config.max_tokens, self._dtype.name
        return content_key("local", self.checkpoint.fingerprint, settings)

    @property
    def chat_template(self) -> str:
        """The template that frames turns, or nothing if the checkpoint has none."""
        return self._framer.template

    def verify(self) -> None:
        self.checkpoint.verify(llama.load_llama)
        self._encode(_EVERY_ROLE)

    def sent_prompt(self, request: Request) -> Prompt:
        return request.prompt

    def sample(self, requests: Iterable[Request]) -> Iterator[Request]:
        waiting = iter(requests)
        while chunk := list(itertools.islice(waiting, _REQUESTS_AT_ONCE)):
            unmet, jobs = [], []
            for request in chunk:
                if request.missing() and (job := self._job(request)):
                    unmet.append(request)
                    jobs.append(job)
                else:
                    yield request
            if unmet:
                branches = min(max(len(request.missing()) for request in unmet), _MAX_BRANCHES)
                slots = functools.partial(LlamaSlots, self._model, branches=branches)
                finished = decode(slots, jobs, float(self._config.temperature))
                yield from (unmet[index] for index, _ in finished)

    @functools.cached_property
    def _model(self) -> llama.Llama:
        key = self.checkpoint.fingerprint, self._dtype.name
        _loaded[key] = model = _loaded.get(key) or llama.load_llama(self.checkpoint, self._dtype)
        return model

    def _encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str) or not self.chat_template:
            return self._tokenizer.encode(as_text(prompt)).ids
        return self._framer.encode(prompt)

    def _job(self, request: Request) -> Job | None:
        """None if the request cannot be met, in which case it has failed."""
        prompt, max_tokens = self._encode(request.prompt), self._config.max_tokens * request.texts_a_draw
        if len(prompt) + max_tokens > self._context:
            request.failure = (
                f"a prompt of {len(prompt):,} tokens and a reply of {max_tokens:,} exceed the {self._context:,} that "
                f"{self._config.model} takes. Shorten the source, or lower generate.exemplars, interpreter.exemplars "
                "or llm.max_tokens"
            )
            return None
        continues = isinstance(request.prompt, str)
        # Where the exemplars have one line each, the first line break ends a draw, and no token is wasted.
        one_line = request.form == "line" and continues and not request.task.several_lines
        stop = request.stop if request.form == "line" and continues and not one_line else None

        def reply(draw: Draw) -> Reply:
            text = self._tokenizer.decode(draw.tokens)
            if one_line:
                text = text.partition("\n")[0]
            finish = "stop" if draw.ended else "length"
            # The draw's mean stands for all its tokens.
            raw = RawReply(text, finish, continues, [len(text.encode())], [draw.mean_logprob], seeded=True)
            return read_reply(raw, request)

        def wanted(draws: list[Draw]) -> list[int]:
            for draw in draws:
                if stop and not draw.done and stop in self._tokenizer.decode(draw.tokens).lstrip():
                    draw.done = draw.ended = True
            if fresh := {n: reply(draw) for n, draw in enumerate(draws) if draw.done and n not in request.replies}:
                request.record(fresh)
            return request.missing()

        seeds = [content_seed(request.seed, number) for number in range(request.max_draws)]
        return Job(prompt, seeds, max_tokens, self._ends_line if one_line else self._special.__contains__, wanted)
