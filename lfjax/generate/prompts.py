"""Few-shot completion prompts."""

import random
from collections.abc import Sequence

from lfjax.cache import content_seed
from lfjax.config import GenerateConfig
from lfjax.data.neighbours import Pairs
from lfjax.data.rows import source_key


def build_prompts(sources: Sequence[str], pairs: Pairs, config: GenerateConfig, seed: int) -> list[str]:
    """A prompt for each source. No exemplar has that source."""
    if config.exemplar_search == "tfidf":
        # The nearest goes last, where a small model copies from most.
        shown = [[found.source for found in reversed(near)] for near in pairs.nearest(sources, config.exemplars)]
    else:
        shown = [_random_sources(source, pairs, config.exemplars, seed) for source in sources]
    prompts = []
    for source, others in zip(sources, shown, strict=True):
        # An exemplar reads the same in every prompt, so that prompts share longer prefixes.
        texts = [random.Random(content_seed(seed, other)).choice(pairs.references[other]) for other in others]
        blocks = [f"{_block(other, config)} {_one_line(text)}" for other, text in zip(others, texts, strict=True)]
        prompts.append("\n\n".join(filter(None, [config.instruction, *blocks, _block(source, config)])))
    return prompts


def _random_sources(source: str, pairs: Pairs, count: int, seed: int) -> list[str]:
    own = source_key(source)
    drawn = random.Random(content_seed(seed, own)).sample(pairs.sources, min(count + 1, len(pairs.sources)))
    return [other for other in drawn if other != own][:count]


def _block(source: str, config: GenerateConfig) -> str:
    return f"{config.source_label}: {_one_line(source)}\n{config.text_label}:"


def _one_line(text: str) -> str:
    """Line breaks are the prompt's structure, so a text may not bring its own."""
    return " ".join(text.split())
