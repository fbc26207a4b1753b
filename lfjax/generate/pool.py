"""The generators, and the pool that fills a row's list from them."""

import functools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Candidate, Row, source_key
from lfjax.errors import UserError, suggest
from lfjax.llm.api.ledger import Ledger

GENERATORS = {
    "llm": "lfjax.generate.from_llm:FromLLM",
    "finetuned": "lfjax.generate.from_t5:FromT5",
}
"""Each is made from a config and the run's resources, and is imported only once a row needs it."""


class Resources(NamedTuple):
    exemplars: Exemplars
    ledger: Ledger
    finetuned: Path
    """The folder of the fine-tuned T5, which a run may lack."""


class Generator(Protocol):
    def verify(self) -> None:
        """Fetch and check what it needs, so that a fault shows before a long stage."""

    def __call__(self, rows: Sequence[Row]) -> list[list[Candidate] | str]:
        """For each row, its candidates or the reason that it has none. The rows' sources differ."""


class Pool:
    def __init__(self, openers: Mapping[str, Callable[[], Generator]]) -> None:
        self._openers = openers

    @functools.cached_property
    def generators(self) -> dict[str, Generator]:
        return {name: open_generator() for name, open_generator in self._openers.items()}

    def fill(self, rows: Sequence[Row]) -> list[Row]:
        """The rows in order. Given candidates stay, and the other rows of one source share one list.

        A generator that fails leaves its reason in `failure`, even if another fills the list.
        """
        bare = {source_key(row.source): row for row in rows if not row.candidates}
        if not (bare and self._openers):
            return [row.as_given() for row in rows]
        lists: dict[str, dict[str, Candidate]] = {source: {} for source in bare}
        failures: dict[str, str] = {}
        for name, generator in self.generators.items():
            for source, written in zip(bare, generator(list(bare.values())), strict=True):
                if isinstance(written, str):
                    failures.setdefault(source, written)
                else:
                    _add(lists[source], written, name)

        def filled(row: Row) -> Row:
            source = source_key(row.source)
            row = row.with_candidates(list(lists[source].values()))
            return (
                row.model_copy(update={"failure": failures.get(source)}) if source in failures or row.failure else row
            )

        return [row.as_given() if row.candidates else filled(row) for row in rows]


def open_pool(config: Config, resources: Resources) -> Pool:
    def open_generator(name: str) -> Generator:
        return pkgutil.resolve_name(GENERATORS[name])(config, resources)

    for name in config.generate.generators or [""]:
        if name not in GENERATORS:
            raise UserError(f"generate.generators: there is no generator {name!r}. {suggest(name, GENERATORS)}")
    return Pool({name: functools.partial(open_generator, name) for name in config.generate.generators})


def _add(by_text: dict[str, Candidate], written: list[Candidate], origin: str) -> None:
    """A text that two generators wrote belongs to the first, and has the draws of both."""
    for candidate in written:
        if first := by_text.get(candidate.text):
            first.count = (first.count or 1) + (candidate.count or 1)
        else:
            by_text[candidate.text] = candidate.model_copy(update={"origin": origin})
