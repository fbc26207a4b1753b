"""The WebNLG 2020 challenge, with real systems' outputs as candidates.

The inputs that people rated are the test rows, and each of their candidates carries its mean `rating`.
"""

import json
import random
import statistics
from pathlib import PurePosixPath
from xml.etree import ElementTree

from lfjax.data.formats.webnlg import texts_of, triples_of
from lfjax.data.public.files import PINS, public_file
from lfjax.data.rows import Row, make_row

_LIST_SIZE = 8
_SCALES = ("Correctness", "DataCoverage", "Fluency", "Relevance", "TextStructure")


def load() -> dict[str, list[Row]]:
    outputs = {
        PurePosixPath(name).stem: public_file(name).read_text("utf-8").split("\n")
        for name in PINS
        if name.startswith("webnlg2020/outputs/")
    }
    ratings: dict[int, dict[str, float]] = {}
    for entry in json.loads(public_file("webnlg2020/english_humeval_data_all_teams.json").read_text("utf-8")):
        rating = statistics.fmean(entry[scale] for scale in _SCALES)
        ratings.setdefault(int(entry["sample_id"]), {})[entry["submission_id"]] = rating

    splits: dict[str, list[Row]] = {"train": [], "test": []}
    entries = ElementTree.parse(public_file("webnlg2020/rdf-to-text-generation-test-data-with-refs-en.xml"))
    for entry in entries.iter("entry"):
        number = int(entry.attrib["eid"].removeprefix("Id"))
        rated = ratings.get(number)
        texts = {system: lines[number - 1].strip() for system, lines in outputs.items()}
        systems = [system for system, text in texts.items() if text and (rated is None or system in rated)]
        candidates = [
            {"text": texts[system], "system": system} | ({"rating": rated[system]} if rated else {})
            for system in random.Random(number).sample(systems, _LIST_SIZE)
        ]
        fields = {
            "id": str(number),
            "source": triples_of(entry),
            "references": texts_of(entry),
            "candidates": candidates,
        }
        splits["test" if rated else "train"].append(make_row(fields, f"WebNLG entry {number}"))
    return splits


def unseen() -> dict[str, list[Row]]:
    """Without the training inputs that share a triple with a rated one, so that every rated fact is new."""
    splits = load()
    rated = {triple for row in splits["test"] for triple in row.source.split(" ; ")}
    return splits | {"train": [row for row in splits["train"] if rated.isdisjoint(row.source.split(" ; "))]}
