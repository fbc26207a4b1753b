"""Give a candidate list to each row that has none."""

import logging
from collections import Counter
from collections.abc import Sequence

from lfjax.cache import content_seed
from lfjax.config import GenerateConfig
from lfjax.data.neighbours import Pairs
from lfjax.data.rows import Candidate, Row, source_key
from lfjax.generate.prompts import build_prompts
from lfjax.llm.protocol import LLM, Reply, Request
from lfjax.llm.replies import cached_sample
from lfjax.progress import progress_bar

log = logging.getLogger(__name__)

_SOURCES_AT_ONCE = 2048


def sources_without_candidates(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(source_key(row.source) for row in rows if not row.candidates))


def max_draws(config: GenerateConfig) -> int:
    return config.max_draws or 2 * config.candidates


def generate(rows: Sequence[Row], llm: LLM, pairs: Pairs, config: GenerateConfig, seed: int) -> list[Row]:
    """The rows in order, with candidates. Rows with one source share one list; it is empty if no draw was usable."""
    sources = sources_without_candidates(rows)
    lists: dict[str, list[Candidate]] = {}
    draws = unusable = 0
    with progress_bar("Generating", len(sources), "lists") as bar:
        for start in range(0, len(sources), _SOURCES_AT_ONCE):
            chunk = sources[start : start + _SOURCES_AT_ONCE]
            requests = [
                Request(prompt, content_seed(seed, source), config.candidates, max_draws(config))
                for source, prompt in zip(chunk, build_prompts(chunk, pairs, config, seed), strict=True)
            ]
            for index, replies in cached_sample(llm, requests):
                lists[chunk[index]] = _tally(replies)
                draws += len(replies)
                unusable += sum(not reply.text for reply in replies)
                bar.update()
    if unusable:
        log.warning("Dropped %d of %d draws that were empty or longer than llm.max_tokens.", unusable, draws)
    return [row if row.candidates else row.with_candidates(lists[source_key(row.source)]) for row in rows]


def _tally(replies: list[Reply]) -> list[Candidate]:
    counts = Counter(reply.text for reply in replies if reply.text)
    logprobs = {reply.text: reply.logprob for reply in reversed(replies)}
    return [Candidate(text=text, logprob=logprobs[text], count=count) for text, count in counts.items()]
