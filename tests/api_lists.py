"""Candidate lists from a mock server, for the tests of the API backends."""

from lfjax import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row
from lfjax.generate.candidates import candidate_lists, list_key
from lfjax.llm.api.addresses import remember_named
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm


def configured(url, **settings):
    config = Config().override({f"llm.{k}": v for k, v in ({"model": "openai:m", "base_url": url} | settings).items()})
    remember_named(config, config.flat())
    return config


def lists(url, sources=6, ledger_path=None, pairs=(), **settings):
    """A row for each source, or for so many of s0, s1, and so on."""
    sources = [f"s{n}" for n in range(sources)] if isinstance(sources, int) else sources
    config = configured(url, **settings)
    llm = open_llm(config.llm, "auto", Ledger(config, ledger_path))
    rows = [Row(source=source) for source in sources]
    by_key = dict(candidate_lists(rows, llm, Exemplars(pairs), config))
    found = {row.source: by_key[list_key(row)] for row in rows}
    return [Row(source=s, **{"failure" if isinstance(found[s], str) else "candidates": found[s]}) for s in sources]


def assert_full(rows):
    for number, row in enumerate(rows):
        assert row.source == f"s{number}"
        assert len(set(row.texts)) == 8, row.failure
        assert all(text.startswith(f"text s{number} ") and "\n" not in text for text in row.texts)
