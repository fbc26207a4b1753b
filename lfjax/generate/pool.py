"""The generators, and the pool that fills a row's list from them."""

import functools
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import LITERAL, Candidate, Row
from lfjax.errors import UserError, suggest
from lfjax.generate.candidates import NOTHING_USABLE, list_key, rows_to_generate, single_draw
from lfjax.llm.api.ledger import Ledger

GENERATORS = {
    "finetuned": "lfjax.generate.from_t5:FromT5",
    "llm": "lfjax.generate.from_llm:FromLLM",
    LITERAL: "lfjax.generate.from_rules:FromRules",
}
"""In the order of asking. Each is made from a config, the resources and its origin, once a row needs it."""
NOTHING_WRITTEN = "no generator could write a text for it"
WROTE_NOTHING = (NOTHING_USABLE, NOTHING_WRITTEN)
"""The failures in which every call was answered."""


class Resources(NamedTuple):
    exemplars: Exemplars
    ledger: Ledger
    finetuned: Path | None
    """The folder of the fine-tuned T5, which a run may lack."""


class Generator(Protocol):
    def verify(self) -> None:
        """Fetch and check what it needs, so that a fault shows before a long stage."""

    def __call__(self, rows: Sequence[Row]) -> list[list[Candidate] | str]:
        """For each row, its candidates, of which there may be none, or the reason that it failed."""


@dataclass
class Step:
    origin: str
    open: Callable[[], Generator]

    @functools.cached_property
    def generator(self) -> Generator:
        return self.open()


Settled = Callable[[Sequence[Row]], list[bool]]
"""Says of each row whether it has a candidate that is good enough."""


class Pool(NamedTuple):
    steps: Sequence[Step] = ()
    settled: Settled | None = None
    """With it, a step is taken only for the rows that the steps before it have not settled."""

    def fill(self, rows: Sequence[Row]) -> list[Row]:
        """The rows in order. Given candidates stay, and rows with one source and context share one list.

        An LLM that fails leaves its reason in `failure`, even if another generator fills the list.
        """
        if not (self.steps and (bare := rows_to_generate(rows))):
            return [row.as_given() for row in rows]
        lists, waiting = {list_key(row): _List() for row in bare}, bare
        for number, step in enumerate(self.steps):
            if self.settled and number and waiting and step.origin != LITERAL:
                settled = self.settled([lists[list_key(row)].given_to(row) for row in waiting])
                waiting = [row for row, done in zip(waiting, settled, strict=True) if not done]
            # A rendering costs nothing, and agreeing with it speaks for another text.
            if asked := bare if step.origin == LITERAL else waiting:
                for row, written in zip(asked, step.generator(asked), strict=True):
                    lists[list_key(row)].add(written, step.origin)
        return [row.as_given() if row.candidates else lists[list_key(row)].given_to(row) for row in rows]


class _List:
    def __init__(self) -> None:
        self._by_text: dict[str, Candidate] = {}
        self._failures: dict[str, str] = {}

    def add(self, written: list[Candidate] | str, origin: str) -> None:
        """A text that two generators wrote belongs to the first, and has the draws of both."""
        if isinstance(written, str):
            self._failures[origin] = written
            return
        self._failures.pop(origin, None)
        for candidate in written:
            if first := self._by_text.get(candidate.text):
                first.count = (first.count or 1) + (candidate.count or 1)
            else:
                self._by_text[candidate.text] = candidate.model_copy(update={"origin": origin})

    def given_to(self, row: Row) -> Row:
        failure = next(iter(self._failures.values()), None if self._by_text else NOTHING_WRITTEN)
        row = row.with_candidates(list(self._by_text.values()))
        return row.model_copy(update={"failure": failure}) if failure or row.failure else row


def open_pool(config: Config, resources: Resources, settled: Settled | None = None) -> Pool:
    """With `settled`, every LLM gives its greedy text before any draws a list."""
    names = config.generate.generators
    if names == ("auto",):  # `train` resolves this by its data, so nothing has been trained
        names = ("llm", LITERAL)
    for name in names or [""]:
        if name not in GENERATORS:
            raise UserError(f"generate.generators: there is no generator {name!r}. {suggest(name, GENERATORS)}")

    def step(name: str, origin: str, settings: Config) -> Step:
        return Step(origin, lambda: pkgutil.resolve_name(GENERATORS[name])(settings, resources, origin))

    steps, greedy = [], single_draw(config)
    for name in filter(names.__contains__, GENERATORS):
        if name != "llm":
            steps.append(step(name, name, config))
            continue
        for settings in [greedy, config] if settled and greedy != config else [config]:
            steps += [step(name, origin, settings) for origin in config.pool_llms()]
    return Pool(steps, settled)
