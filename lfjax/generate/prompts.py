"""What goes into a few-shot prompt."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lfjax.cache import content_seed
from lfjax.config import Config, GenerateConfig
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row, one_line, source_key
from lfjax.forms import read
from lfjax.forms.shape import shape
from lfjax.llm.protocol import Task
from lfjax.llm.replies import single_spaced

_LABEL = re.compile(r"[\s#*]*\w[\w ]{0,39}\**:(?!\S)")


def prompt_values(rows: Sequence[Row], pairs: Exemplars, config: Config) -> Iterator[dict[str, Any]]:
    """A template's variables for each row. No exemplar has its source."""
    settings = config.generate
    for row, others in zip(rows, _exemplar_sources([row.source for row in rows], pairs, config), strict=True):
        exemplars = [
            {
                "source": _shown_source(other, config),
                "text": shown_text(tidy(_text_of(other, pairs, config.data.seed)), settings),
                "given": other,
            }
            for other in others
        ]
        yield {
            "source": _shown_source(row.source, config),
            "context": shown_text(row.context.strip(), settings),
            "exemplars": exemplars,
            "several_lines": any("\n" in exemplar["text"] for exemplar in exemplars),
            "instruction": settings.instruction,
            "source_label": settings.source_label,
            "text_label": settings.text_label,
            "count": settings.candidates,
        }


def task_of(values: dict[str, Any], more_examples: Sequence[str] = ()) -> Task:
    """What a prompt with these variables shows."""
    examples = (*(exemplar["text"] for exemplar in values["exemplars"]), *more_examples)
    return Task(values["source"], values["source_label"], values["text_label"], examples)


def tidy(text: str) -> str:
    """A text with single spaces, and its line breaks."""
    return "\n".join(map(one_line, text.strip().splitlines()))


def shown_text(text: str, config: GenerateConfig) -> str:
    """The text as it is; or, if one of its lines could pass for one of the prompt's own, with its lines indented."""
    lines = text.splitlines(keepends=True)
    labels = f"{config.source_label}:", f"{config.text_label}:"
    if any(line.lstrip().startswith(labels) or _LABEL.match(line) for line in lines[1:]):
        return "    ".join(lines)
    return text


def _shown_source(source: str, config: Config) -> str:
    if config.generate.shows_plain and (form := read(source, config.data.language)).genre != "sentence":
        source = form.plain
    return shown_text(source_key(source), config.generate)


def _exemplar_sources(sources: Sequence[str], pairs: Exemplars, config: Config) -> Iterator[list[str]]:
    search, count = config.generate.exemplar_search, config.generate.exemplars
    if search == "random":
        distinct = [source for source in pairs.sources if source == pairs.spellings_of(source)[0]]
        return (_random_sources(source, distinct, pairs, count, config.data.seed) for source in sources)
    nearest = pairs.nearest(sources, count, str if search == "tfidf" or config.data.language == "text" else shape)
    # The nearest goes last, where a small model copies from most.
    return ([found.source for found in reversed(near)] for near in nearest)


def _text_of(source: str, pairs: Exemplars, seed: int) -> str:
    """The same in every prompt, so that prompts share longer prefixes."""
    alike = [other for other in pairs.spellings_of(source) if single_spaced(other) == single_spaced(source)]
    references = sorted(text for other in alike for text in pairs.references[other])
    if len(references) == 1:
        return references[0]
    return random.Random(content_seed(seed, one_line(source))).choice(references)


def _random_sources(source: str, distinct: list[str], pairs: Exemplars, count: int, seed: int) -> list[str]:
    own, rng = pairs.spellings_of(source), random.Random(content_seed(seed, one_line(source)))
    drawn = rng.sample(distinct, min(count + 1, len(distinct)))
    return [other for other in drawn if other not in own][:count]
