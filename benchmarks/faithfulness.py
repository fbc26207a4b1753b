"""How well a run judges and picks texts that people have judged, on the public data in LFJAX_DATA.

`sql` prints the databases that the design was tuned on, and with `--held-out` the others. All of `webnlg` is
held out. Intervals are 95% bootstrap intervals that draw the texts of one source together.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from exact_check import Pair, rated_webnlg, sql_judgments
from sklearn.metrics import roc_auc_score

import lfjax
from lfjax.data.public import load_public
from lfjax.data.rows import Row
from lfjax.forms import read
from lfjax.metrics.statistics import intervals, p_value

BINS = 10
NONSENSE = [
    "Bananas are yellow and grow in bunches.",
    "I'm sorry, but I can't help with that request.",
    "the the the the the the",
    "What is the weather like on Tuesday?",
    "Question:",
]


def calibration_error(correct: np.ndarray, chance: np.ndarray) -> float:
    """The gap between the mean chance and the share correct, averaged over ten bins of equal width by their sizes."""
    bins = np.minimum((chance * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, correct - chance)).sum() / len(chance)


def with_interval(statistic: Callable[[np.ndarray], float], sources: list[str], style: str) -> str:
    """`statistic` is given the places of the texts to use."""
    places = defaultdict(list)
    for place, source in enumerate(sources):
        places[source].append(place)
    groups, rng = list(places.values()), np.random.default_rng(0)
    draws = (np.concatenate([groups[n] for n in rng.integers(len(groups), size=len(groups))]) for _ in range(1000))
    low, high = np.percentile([statistic(drawn) for drawn in draws], [2.5, 97.5])
    return f"{statistic(np.arange(len(sources))):{style}} ({low:{style}} to {high:{style}})"


def report_single_texts(run: lfjax.Run, judged: list[tuple[Pair, bool]]) -> None:
    rows = run.check([{"source": pair.source, "output": pair.text} for pair, _ in judged])
    sources, correct = [row.source for row in rows], np.array([label for _, label in judged])
    chance, flagged = np.array([row.confidence for row in rows]), np.array([bool(row.problems) for row in rows])
    statistics = {
        "AUC of faithful": (lambda some: roc_auc_score(correct[some], chance[some]), ".3f"),
        "Calibration error": (lambda some: calibration_error(correct[some], chance[some]), ".3f"),
        "Right texts with problems": (lambda some: flagged[some][correct[some]].mean(), ".1%"),
        "Wrong texts with problems": (lambda some: flagged[some][~correct[some]].mean(), ".1%"),
    }
    print(f"{len(rows):,} texts of {len(set(sources))} sources; {correct.mean():.1%} are right.")
    for name, (statistic, style) in statistics.items():
        print(f"{name}: {with_interval(statistic, sources, style)}")


def report_picks(run: lfjax.Run, rows: list[Row], worth: Callable[[str, str], float]) -> None:
    """What people made of each method's picks. A tie scores its mean."""
    outcomes, selector, picked = run.predictor(rows), run.predictor.selector, defaultdict(list)
    for row, signals, pick in outcomes:
        values = [worth(row.source, text) for text in row.texts]
        for method in ("random", "mbr", "reranker", "check"):
            picked[method].append(np.mean([values[index] for index in selector.tied(method, signals)]))
        picked["final"].append(worth(row.source, pick))
        picked["best"].append(max(values))
    sources, table = [row.source for row in rows], np.array(list(picked.values())).T
    for method, column, (low, high) in zip(picked, table.T, intervals(table, sources, 10_000, 0), strict=True):
        p = p_value(column - picked["mbr"], sources, 10_000, 0)
        print(f"{method:10} {column.mean():.1f} ({low:.1f} to {high:.1f}); against mbr, p = {p:.3f}")


def report_failures(run: lfjax.Run, sources: Iterable[str]) -> None:
    kinds = {
        "Nonsense": [(source, text) for source in sources for text in NONSENSE],
        "Copies": [(source, text) for source in sources for text in (source, read(source).plain)],
    }
    for name, pairs in kinds.items():
        chance = np.array([row.confidence for row in run.check([{"source": s, "output": t} for s, t in pairs])])
        print(f"{name}: {np.mean(chance < 0.1):.1%} of {len(pairs)} get under 0.1; the highest gets {chance.max():.2f}")


def sql(run: lfjax.Run, held_out: bool) -> None:
    judged = list(sql_judgments(held_out))
    report_single_texts(run, judged)
    texts, labels = defaultdict(list), defaultdict(list)
    for pair, correct in judged:
        texts[pair.source].append(pair.text)
        labels[pair].append(correct)
    rows = [Row(source=source, candidates=some) for source, some in texts.items()]
    report_picks(run, rows, lambda source, text: 100 * np.mean(labels[source, text]))
    report_failures(run, list(texts)[::3])


def webnlg(run: lfjax.Run, _: bool) -> None:
    rows = load_public("webnlg/2020")["test"]
    report_single_texts(run, list(rated_webnlg(rows)))
    ratings = defaultdict(list)
    for row in rows:
        for candidate in row.candidates:
            ratings[row.source, candidate.text].append(candidate.rating)
    report_picks(run, rows, lambda source, text: np.mean(ratings[source, text]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["sql", "webnlg"])
    parser.add_argument("run")
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    {"sql": sql, "webnlg": webnlg}[arguments.data](lfjax.load(arguments.run), arguments.held_out)
