"""How often a check flags a text, and names its error, on pairs that differ by one error.

With a run, its model judges the pairs in the languages that it has learnt. Without one, the exact check does.
The pairs in error_pairs.jsonl are model-written. They are for reporting only: train on none, and tune no rule on them.
A pair's `problem` quotes the part concerned as `source` spells it, and the words concerned as `wrong` spells them.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

from scipy.stats import binomtest

import lfjax
from lfjax.checking import Checker, checked
from lfjax.data.rows import Candidate, Row
from lfjax.forms import Problem, read
from lfjax.forms.words import content_stems, split_name

PAIRS = Path(__file__).with_suffix(".jsonl")


def stems_of(part: str) -> set[str]:
    return content_stems(split_name(part))


def parts_overlap(found: str, marked: str, source: str, language: str) -> bool:
    """Whether one part has all the names and values of the other.

    The check quotes the plain form and a pair quotes the source, so only the words that those two share are compared.
    """
    shared = stems_of(source) & stems_of(read(source, language).plain)
    first, second = stems_of(found) & shared, stems_of(marked) & shared
    return bool(first and second) and (first <= second or second <= first)


def words_overlap(found: str, marked: str, text: str) -> bool:
    """Whether the found words stand, at least in part, where the marked ones do."""
    if not found or not marked:
        return False
    start = text.index(marked)
    end = start + len(marked)
    return any(match.start() < end and start < match.end() for match in re.finditer(re.escape(found), text))


def names_error(found: Problem, pair: dict) -> bool:
    marked = Problem(**pair["problem"])
    in_source = parts_overlap(found.source, marked.source, pair["source"], pair["language"])
    return in_source or words_overlap(found.text, marked.text, pair["wrong"])


def outcomes(pair: dict, right: Candidate, wrong: Candidate) -> dict[str, bool]:
    found = {
        "Right texts flagged": bool(right.problems),
        "Wrong texts flagged": bool(wrong.problems),
        "Only the wrong one": bool(wrong.problems and not right.problems),
        "Errors named": any(names_error(Problem(**problem), pair) for problem in wrong.problems),
    }
    if right.faithful is None or wrong.faithful is None:
        return found
    return found | {
        "Either side of 0.5": right.faithful > 0.5 > wrong.faithful,
        "In order": right.faithful > wrong.faithful,
    }


def share(flags: list[bool]) -> str:
    """A percentage with its 95% Wilson interval."""
    result = binomtest(sum(flags), len(flags))
    low, high = result.proportion_ci(method="wilson")
    return f"{result.statistic:.1%} ({100 * low:.1f} to {100 * high:.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?")
    parser.add_argument("--pairs", type=Path, default=PAIRS)
    arguments = parser.parse_args()
    pairs = [json.loads(line) for line in arguments.pairs.read_text("utf-8").splitlines()]
    rows = [Row(source=pair["source"], candidates=[pair["right"], pair["wrong"]]) for pair in pairs]
    rows = lfjax.load(arguments.run).check(rows) if arguments.run else checked(rows, Checker(None))
    by_language = defaultdict(list)
    for pair, row in zip(pairs, rows, strict=True):
        for group in ("all", pair["language"]):
            by_language[group].append(outcomes(pair, *row.candidates))
    for group, found in by_language.items():
        print(f"{group}: {len(found)} pairs")
        for name in min(found, key=len):
            print(f"  {name}: {share([one[name] for one in found])}")
