"""The LLM as reranker: it reads a list and names the best candidate."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lfjax.cache import content_key, content_seed
from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row, one_line, source_key
from lfjax.generate.candidates import only_text
from lfjax.generate.prompts import prompt_values, task_of
from lfjax.generate.rendering import Template
from lfjax.llm.protocol import LLM, Failed, Request
from lfjax.llm.replies import answered
from lfjax.progress import progress_bar

_QUOTED = re.compile(r'["“]([^"“”]+)["”]')


class Verdicts(NamedTuple):
    picks: list[list[int]]
    """For each row, the candidate named; all of them if none was, which scores as a random pick."""
    unmatched: int
    failed: int
    failures: list[str | None]
    """For each row, why its call failed, if it did."""


def judge_requests(rows: Sequence[Row], pairs: Exemplars, config: Config) -> Iterator[Request]:
    """One request for each distinct list that leaves a choice."""
    template = Template(config.judge.template, "judge", "judge.template")
    lists = {_name(row): row for row in rows if len(set(row.texts)) > 1}
    shown = prompt_values(list(lists.values()), pairs, config.override({"generate.shows": "source"}))
    for (name, row), values in zip(lists.items(), shown, strict=True):
        seed = content_seed(config.data.seed, content_key(one_line(row.source), row.texts))
        # Shuffled, because early draws are likelier ones and a model favours early places.
        texts = list(dict.fromkeys(map(one_line, row.texts)))
        random.Random(seed).shuffle(texts)
        yield Request(
            template.render(**values, candidates=texts), seed, 1, 1, "free", name, task_of(values), needs_text=True
        )


def judge(rows: Sequence[Row], llm: LLM, pairs: Exemplars, config: Config) -> Verdicts:
    answers: dict[str, str] = {}
    with progress_bar("Judging", len({_name(row) for row in rows}), "lists") as bar:
        for request in answered(llm, judge_requests(rows, pairs, config)):
            answers[request.name] = only_text(request, is_api=config.llms()["judge"].is_api)
            bar.update()
    picks, unmatched, failures = [], 0, []
    for row in rows:
        answer = answers.get(_name(row))
        named = match_answer(answer, row.texts) if answer else []
        failures.append(answer.reason if isinstance(answer, Failed) else None)
        unmatched += answer is not None and not named and not failures[-1]
        picks.append(named or list(range(len(row.candidates))))
    return Verdicts(picks, unmatched, len(list(filter(None, failures))), failures)


def match_answer(answer: str, texts: Sequence[str]) -> list[int]:
    """The candidates that an answer names: the first that it quotes, or else the only one that it holds."""
    spans = [answer.strip().removeprefix('"').removesuffix('"'), *_QUOTED.findall(answer)]
    for span in spans:
        for form in (one_line, _loosely):
            if named := [index for index, text in enumerate(texts) if form(text) == form(span) != ""]:
                return named
    # A quotation of something else is the model's own wording, even if a candidate is part of it.
    if len(spans) > 1 and not any('"' in text for text in texts):
        return []
    held = {loose for loose in map(_loosely, texts) if loose and f" {loose} " in f" {_loosely(answer)} "}
    whole = {loose for loose in held if not any(loose != other and loose in other for other in held)}
    return [index for index, text in enumerate(texts) if len(whole) == 1 and _loosely(text) in whole]


def _loosely(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _name(row: Row) -> str:
    return content_key(source_key(row.source), row.texts)
