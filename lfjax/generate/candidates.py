"""Give a candidate list to each row that has none."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from lfjax.cache import content_seed
from lfjax.config import Config, GenerateConfig
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Candidate, Row, one_line, source_key
from lfjax.generate.copying import foreign_values, mentions
from lfjax.generate.prompts import prompt_values, task_of
from lfjax.generate.rendering import Template
from lfjax.llm.protocol import LLM, Failed, Form, Reply, Request
from lfjax.llm.replies import answered
from lfjax.progress import progress_bar

log = logging.getLogger(__name__)

NOTHING_USABLE = "every reply was empty, refused or longer than llm.max_tokens"


def list_key(row: Row) -> str:
    """Rows with one source and one context share a list."""
    return f"{source_key(row.source)}\0{row.context}" if row.context else source_key(row.source)


def rows_to_generate(rows: Sequence[Row]) -> list[Row]:
    """One row for each list that is missing."""
    return list({list_key(row): row for row in rows if not row.candidates}.values())


def most_draws(config: GenerateConfig) -> int:
    return config.max_draws or 2 * config.candidates


def list_requests(rows: Sequence[Row], llm: LLM, pairs: Exemplars, config: Config) -> Iterator[Request]:
    """A request for each row, named by its `list_key`."""
    return (request for request, _ in _requests_with_values(rows, llm, pairs, config))


def candidate_lists(
    rows: Sequence[Row], llm: LLM, pairs: Exemplars, config: Config
) -> Iterator[tuple[str, list[Candidate] | str]]:
    """Each row's `list_key` with its list, or with the reason that it has none, in any order."""
    foreign: dict[str, list[str]] = {}

    def requests() -> Iterator[Request]:
        for row, (request, values) in zip(rows, _requests_with_values(rows, llm, pairs, config), strict=True):
            # The papers' prompts give the papers' lists, whole.
            shown = values["exemplars"] if config.generate.shows_plain else []
            foreign[request.name] = foreign_values(row, [each["given"] for each in shown], config.data.language)
            yield request

    draws, unusable, all_copied = 0, 0, set()
    with progress_bar("Generating", len(rows), "lists") as bar:
        for request in answered(llm, requests()):
            replies, values = request.results(), foreign.pop(request.name)
            draws += len(replies)
            unusable += sum(not reply.text for reply in replies)
            own = _tally([reply for reply in replies if not mentions(reply.text, values)], config.generate.candidates)
            bar.update()
            if any(reply.text for reply in replies) and not (own or request.failure):
                all_copied.add(request.name)
            else:
                # A list that a failed call left short is no list yet. Its draws are cached, and only the rest redone.
                yield request.name, request.failure or own or _why_unusable(request)
    if unusable:
        log.warning("Dropped %d of %d draws that were empty, refused or longer than llm.max_tokens.", unusable, draws)
    if all_copied:
        again = [row for row in rows if list_key(row) in all_copied]
        yield from candidate_lists(again, llm, pairs, config.override({"generate.exemplars": 0}))


def _requests_with_values(
    rows: Sequence[Row], llm: LLM, pairs: Exemplars, config: Config
) -> Iterator[tuple[Request, dict[str, Any]]]:
    settings = config.generate
    style = settings.prompt if settings.prompt != "auto" else "chat" if llm.chats else "completion"
    template = Template(settings.template, style, "generate.template")
    form: Form = "numbered" if style == "numbered" else "line"
    size, draws = settings.candidates, most_draws(settings)
    if form == "numbered":
        draws = -(-draws // size)
    # Even a prompt that happens to show none of them may need an answer of several lines.
    longer = next(([text] for texts in pairs.references.values() for text in texts if "\n" in text.strip()), [])
    for row, values in zip(rows, prompt_values(rows, pairs, config), strict=True):
        prompt, seed = template.render(**values), content_seed(config.data.seed, one_line(row.source))
        yield Request(prompt, seed, size, draws, form, list_key(row), task_of(values, longer), needs_text=True), values


def single_draw(config: Config) -> Config:
    """The settings that ask for one greedy text, in one draw."""
    settings = config.generate
    prompt = "auto" if settings.prompt == "numbered" and not settings.template else settings.prompt
    one = {"generate.candidates": 1, "generate.max_draws": 1, "generate.prompt": prompt}
    return config.override(one | {"llm.temperature": 0.0})


def only_text(request: Request, *, is_api: bool) -> str:
    """The text of a request for one, or `Failed`. That a model in process wrote nothing is a result, not a failure."""
    if request.failure:
        return Failed(request.failure)
    text = request.results()[0].text
    return Failed(_why_unusable(request)) if is_api and not text else text


def _why_unusable(request: Request) -> str:
    withheld = (reply.text.reason for reply in request.replies.values() if isinstance(reply.text, Failed))
    return next(withheld, NOTHING_USABLE)


def _tally(replies: list[Reply], size: int) -> list[Candidate]:
    counts = Counter(reply.text for reply in replies if reply.text)
    logprobs = {reply.text: reply.logprob for reply in reversed(replies)}
    kept = itertools.islice(counts.items(), size)
    return [Candidate(text=text, logprob=logprobs[text], count=count) for text, count in kept]
