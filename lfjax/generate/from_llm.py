"""The LLM as a generator."""

from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.rows import Candidate, Row, source_key
from lfjax.generate.candidates import candidate_lists, list_requests
from lfjax.generate.pool import Resources
from lfjax.llm.backends import open_llm


class FromLLM:
    def __init__(self, config: Config, resources: Resources) -> None:
        self._llm = open_llm(config.llm, config.precision, resources.ledger)
        self._settings = resources.exemplars, config.generate, config.data.seed

    def verify(self) -> None:
        next(list_requests(["source"], self._llm, *self._settings))  # its template must render
        self._llm.verify()

    def __call__(self, rows: Sequence[Row]) -> list[list[Candidate] | str]:
        sources = [source_key(row.source) for row in rows]
        lists = dict(candidate_lists(sources, self._llm, *self._settings))
        return [lists[source] for source in sources]
