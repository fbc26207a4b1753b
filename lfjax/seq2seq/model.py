"""A T5 that takes and gives text."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from lfjax.cache import content_key, content_seed
from lfjax.config import Precision
from lfjax.decoding.loop import decode
from lfjax.decoding.searches import Job
from lfjax.decoding.seq2seq_slots import Seq2SeqSlots
from lfjax.devices import compute_dtype
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.t5 import load_t5
from lfjax.models.teacher_forcing import TeacherForcing
from lfjax.models.vocabulary import Vocabulary, clip

_SOURCE_TOKENS_AT_ONCE = 100_000


class Output(NamedTuple):
    text: str
    logprob: float
    """The sum over its tokens."""
    ended: bool
    """False if it ran out of tokens."""
    tokens: int
    """How many it has, with the one that ends it."""


class Seq2Seq:
    """A text is cut to `max_tokens`. The weights load at the first call."""

    def __init__(self, checkpoint: Checkpoint, max_tokens: int, precision: Precision) -> None:
        self.checkpoint, self._max_tokens, self._dtype = checkpoint, max_tokens, compute_dtype(precision)

    @property
    def identity(self) -> str:
        return content_key(self.checkpoint.fingerprint, self._max_tokens, self._dtype.name)

    def logprobs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The log-probability of each whole target, given its source."""
        distinct = list(dict.fromkeys(pairs))
        sources, targets = (self._tokenize([pair[side] for pair in distinct]) for side in (0, 1))
        found = self._teacher_forcing.logprobs(
            [(source, [target]) for source, target in zip(sources, targets, strict=True)]
        )
        sums = {pair: float(tokens.sum(dtype=float)) for pair, (tokens,) in zip(distinct, found, strict=True)}
        return [sums[pair] for pair in pairs]

    def search(self, sources: Sequence[str], beams: int = 1, max_tokens: int | None = None) -> list[list[Output]]:
        """The outputs of a beam search for each source, best first. One beam is greedy decoding."""
        return self._decode(sources, beams, None, 0, max_tokens)

    def sample(
        self, sources: Sequence[str], draws: int, temperature: float, seed: int, max_tokens: int | None = None
    ) -> list[list[Output]]:
        """A draw depends on the seed, its source and its number alone."""
        return self._decode(sources, draws, temperature, seed, max_tokens)

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.checkpoint)

    @functools.cached_property
    def _teacher_forcing(self) -> TeacherForcing:
        return TeacherForcing(load_t5(self.checkpoint), self._dtype)

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        ids = {text: self._vocabulary.encode(text) for text in dict.fromkeys(texts)}
        return clip([ids[text] for text in texts], self._max_tokens, self.checkpoint.name)

    def _decode(
        self, sources: Sequence[str], branches: int, temperature: float | None, seed: int, max_tokens: int | None
    ) -> list[list[Output]]:
        end, jobs, outputs = self._teacher_forcing.model.config.end, [], []
        decoded = self._vocabulary.decode
        for source, ids in zip(sources, self._tokenize(sources), strict=True):
            seeds = [content_seed(seed, source, draw) for draw in range(branches)]
            jobs.append(Job(ids, seeds, max_tokens or self._max_tokens, stops=lambda token: token == end))
        slots = functools.partial(Seq2SeqSlots, self._teacher_forcing, branches=branches)
        size = max(1, _SOURCE_TOKENS_AT_ONCE * len(jobs) // max(1, sum(len(job.prompt) for job in jobs)))
        for start in range(0, len(jobs), size):
            finished = dict(decode(slots, jobs[start : start + size], temperature))
            for _, draws in sorted(finished.items()):
                outputs.append([Output(decoded(d.tokens), d.logprob, d.ended, len(d.tokens)) for d in draws])
        return outputs
