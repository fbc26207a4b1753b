"""Spider: SQL queries and their questions. Its dev set, on 20 databases that training lacks, gives the test rows."""

import json

from lfjax.data.public.files import public_file
from lfjax.data.rows import Row, make_row


def load() -> dict[str, list[Row]]:
    return {"train": _rows("spider/train_spider.json"), "test": _rows("spider/dev.json")}


def _rows(name: str) -> list[Row]:
    rows = []
    for number, entry in enumerate(json.loads(public_file(name).read_text("utf-8"))):
        fields = {"source": entry["query"], "reference": entry["SpiderQuestion"], "database": entry["db_id"]}
        rows.append(make_row({"id": number, **fields}, f"{name}, entry {number}"))
    return rows
