"""The public data sets, by name."""

from collections.abc import Callable
from functools import partial

from lfjax.data.public import cfq, geoquery, jobs, webnlg
from lfjax.data.rows import Row
from lfjax.errors import UserError, suggest

DATASETS: dict[str, Callable[[], dict[str, list[Row]]]] = {
    "geoquery/standard": partial(geoquery.load, "standard"),
    "geoquery/query": partial(geoquery.load, "template_1"),
    "jobs/standard": jobs.load,
    "cfq/mcd1": cfq.load,
    "webnlg/2020": webnlg.load,
}


def load_public(name: str) -> dict[str, list[Row]]:
    """The rows of each split that the set's publishers define."""
    if name not in DATASETS:
        raise UserError(f"data.dataset: there is no set {name!r}. {suggest(name, DATASETS)}")
    return DATASETS[name]()
