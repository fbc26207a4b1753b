"""The report's content. The template escapes every text, and the page allows no script and no request."""

import random
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from lfjax.data.rows import LITERAL, Row
from lfjax.report import charts
from lfjax.report.diff import word_diff
from lfjax.report.marks import marked

_WORST, _SAMPLED = 100, 200
_CANDIDATES_SHOWN = 32
_CHARACTERS_SHOWN = 2000

Table = tuple[Sequence[str], Sequence[Sequence[str]], Sequence[str]]
"""A header, rows and notes."""


class Output(NamedTuple):
    row: Row
    score: float
    """What its output scored by the report's metric."""
    plain: str = ""
    """Its source's plain form, which its problems quote."""


def render(
    title: str,
    results: Mapping[str, Any],
    tables: Mapping[str, Table],
    metric: str,
    outputs: Sequence[Output],
    histories: Mapping[str, Sequence[Mapping[str, float]]],
) -> str:
    """`tables` and `histories` are by the names of test sets and of models."""
    distinct = {(output.row.source, *output.row.references): output for output in outputs}
    ordered = sorted(distinct.values(), key=lambda output: output.score)
    doubted = [output for output in ordered if dict(output.row).get("problems")][:_WORST]
    shown = set(map(id, doubted))
    ordered = [output for output in ordered if id(output) not in shown]
    cut = min(_WORST, -(-len(ordered) // 3))
    worst, rest = ordered[:cut], ordered[cut:]
    judged = [output for output in outputs if dict(output.row).get("confidence") is not None]
    confidence, scores = [dict(output.row)["confidence"] for output in judged], [output.score for output in judged]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["clip"] = lambda text: (
        text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"
    )
    template = environment.from_string((resources.files(__package__) / "report.html.jinja").read_text("utf-8"))
    return template.render(
        title=title,
        results=results,
        tables=tables,
        metric=metric,
        literal_share=sum(dict(output.row).get("method") == LITERAL for output in outputs) / max(len(outputs), 1),
        intervals=charts.intervals(results, metric),
        kept_share=charts.kept_share(confidence, scores, metric) if judged else None,
        curves={name: charts.losses(history, name) for name, history in histories.items()},
        readings={
            "Outputs with problems": doubted,
            f"The lowest {metric} of the others" if doubted else "The worst rows": worst,
            "A sample of the rest": random.Random(0).sample(rest, min(_SAMPLED, len(rest))),
        },
        candidates_shown=_CANDIDATES_SHOWN,
        word_diff=word_diff,
        marked=marked,
    )
