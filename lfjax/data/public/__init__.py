"""The public data sets, by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from lfjax.data.public import amr, cfq, geoquery, jobs, kashmiri, spider, webnlg
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.errors import UserError, suggest

DATASETS: dict[str, Callable[[], dict[str, list[Row]]]] = {
    # Model-written for this package, about invented databases.
    "sample/sql": lambda: {"train": list(read_rows(Path(__file__).with_name("sql_sample.csv")))},
    "spider/standard": spider.load,
    "geoquery/standard": partial(geoquery.load, "standard"),
    "geoquery/query": partial(geoquery.load, "template_1"),
    "jobs/standard": jobs.load,
    "cfq/mcd1": cfq.load,
    "webnlg/2020": webnlg.load,
    "webnlg/unseen": webnlg.unseen,
    "amr/little-prince": amr.little_prince,
    "amr/bio": amr.bio,
    "kashmiri/seed": kashmiri.seed,
    "kashmiri/flores": kashmiri.flores,
}


def load_public(name: str) -> dict[str, list[Row]]:
    """The rows of each split that the set's publishers define."""
    if name not in DATASETS:
        raise UserError(f"data.dataset: there is no set {name!r}. {suggest(name, DATASETS)}")
    return DATASETS[name]()
