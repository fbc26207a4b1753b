"""What a run has spent on APIs, over all its resumes, and whether it may spend more."""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from lfjax import hosts
from lfjax.config import Config
from lfjax.llm.protocol import Prompt, as_text


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int


def estimate_tokens(text: Prompt) -> int:
    """Without the server's tokenizer: logical forms run to about three bytes a token."""
    return len(as_text(text).encode()) // 3 + 1


class Ledger:
    """Holds tokens, not money, so that prices given later also count what was spent before."""

    def __init__(self, config: Config, path: Path | None = None) -> None:
        self._llms, self._limits = config.llms(), config.llm
        # Appends from several hosts to one file on a network disk would overwrite each other.
        self._path = path.with_stem(f"{path.stem}.host{hosts.index()}") if path and hosts.index() else path
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)
        for file in path.parent.glob(f"{path.stem}*{path.suffix}") if path else []:
            for line in file.read_text("utf-8").split("\n"):
                with contextlib.suppress(ValueError):  # a line that a kill cut short
                    section, *usage = json.loads(line)
                    self._count(section, Usage(*usage))
        self._at_first = self.totals()

    def add(self, section: str, usage: Usage) -> None:
        self._count(section, usage)
        if self._path:
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps([section, *usage]))

    def allows(self, section: str, more: Usage) -> bool:
        """Each host may spend an equal share of what was left."""

        def with_all_hosts(measure: Callable[[dict[str, Any]], float], extra: float) -> float:
            return measure(self._at_first) + hosts.count() * (measure(self.totals()) - measure(self._at_first) + extra)

        limits = self._limits
        tokens = with_all_hosts(lambda totals: totals["input_tokens"] + totals["output_tokens"], sum(more))
        cost = with_all_hosts(lambda totals: totals["cost"] or 0, self.cost(section, more) or 0)
        return all(
            most is None or used <= most for used, most in [(tokens, limits.token_budget), (cost, limits.budget)]
        )

    def cost(self, section: str, usage: Usage) -> float | None:
        llm = self._llms[section]
        if llm.input_price is None or llm.output_price is None:
            return None
        return (usage.input_tokens * llm.input_price + usage.output_tokens * llm.output_price) / 1e6

    def totals(self) -> dict[str, Any]:
        """The cost is None if a model that was used has no prices."""
        total = sum(self._totals.values(), Counter[str]())
        costs = [self.cost(name, Usage(*(some[key] for key in Usage._fields))) for name, some in self._totals.items()]
        cost = None if None in costs else sum(filter(None, costs))
        return {name: total[name] for name in ("requests", *Usage._fields)} | {"cost": cost}

    def summary(self) -> str:
        return describe(self.totals())

    def _count(self, section: str, usage: Usage) -> None:
        self._totals[section].update(requests=1, **usage._asdict())


def describe(totals: dict[str, Any]) -> str:
    counts = f"{totals['requests']:,} requests, {totals['input_tokens']:,} tokens in, {totals['output_tokens']:,} out"
    return counts if totals["cost"] is None else f"{counts}, cost {totals['cost']:.4f}"
