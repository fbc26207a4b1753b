"""The results as a table for a terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from lfjax import hosts
from lfjax.evaluation.results import FAITHFUL, Results
from lfjax.llm.api.ledger import describe
from lfjax.metrics.statistics import FEWEST_FOR_AN_INTERVAL

SIGNIFICANT = 0.01


def print_results(results: Results) -> None:
    if hosts.joined_as():  # the first host prints it
        return
    print_table(*results_table(results), sys.stdout)
    for name, further in results.get("tests", {}).items():
        print(f"\nThe test set {name}:")
        print_table(*results_table(further), sys.stdout)


def results_table(results: Results) -> tuple[list[str], list[list[str]], list[str]]:
    """A header, a row for each method, and notes."""
    metrics, edited, rows = list(results["methods"]["final"]), results.get("edited"), results["rows"]
    header, final = ["method", *metrics], results["final_method"]
    cells = [[method, *(_cell(results, method, metric) for metric in metrics)] for method in results["methods"]]
    if edited:
        header.append("edited")
        cells = [[*row, f"{edited[row[0]]:.0%}" if row[0] in edited else ""] for row in cells]
        final += ", unedited," if results["final_editing"] == "none" else f", edited by {results['final_editing']},"
    has_intervals = any(results["intervals"]["final"].values())
    spread = "with 95% intervals" if has_intervals else f"too few for intervals ({FEWEST_FOR_AN_INTERVAL} sources)"
    notes = [
        f"Means over {rows['test']:,} test rows, {spread}. Dev chose {final} as final.",
        f"* differs from {results['baseline']} (p < {SIGNIFICANT}).  ~ scored by a signal that the method uses.",
    ]
    if FAITHFUL in metrics:
        notes.insert(0, "faithful: the share that this run's own check passes. It errs too, so read some outputs.")
    if results["unavailable"]:
        notes.append(f"Unavailable without log-probabilities or counts: {', '.join(results['unavailable'])}.")
    if "seen" in results and "unseen" in results:
        seen, unseen = (part["final"].get(metrics[0], float("nan")) for part in (results["seen"], results["unseen"]))
        notes.append(
            f"final's {metrics[0]}: {seen:.4g} on the {rows['seen']:,} rows whose source is in training, "
            f"{unseen:.4g} on the rest."
        )
    if rows["empty"]:
        notes.append(f"{rows['empty']:,} rows got no candidate and count as empty outputs: see failed.jsonl.")
    if judge := results["judge"]:
        notes.append(
            f"llm is {judge['model']}. {judge['unmatched']:,} of its answers matched no candidate and "
            f"{judge['failed']:,} calls failed; those rows count as random picks."
        )
    if edited:
        f1 = ", ".join(f"{kind} {value:.1f}" for kind, value in results["action_f1"].items() if value is not None)
        notes.append(f"edited: the share of rows whose output is not their draft. The programmer's F1: {f1 or 'none'}.")
    if results.get("untrained"):
        notes.append(f"Not trained yet; repeat `train` with these baselines: {', '.join(results['untrained'])}.")
    if results["costs"]["requests"]:
        notes.append(f"API use: {describe(results['costs'])}.")
    notes += [f"{name}: {signature}" for name, signature in results["signatures"].items()]
    return header, cells, notes


def _cell(results: Results, method: str, metric: str) -> str:
    parts = [figure(results["methods"][method][metric], metric)]
    if bounds := results["intervals"][method][metric]:
        parts.append(f"[{figure(bounds[0], metric)}, {figure(bounds[1], metric)}]")
    return " ".join([*parts, marks(results["p_values"][method][metric], metric in results["own_signal"][method])])


def marks(p_value: float, own_signal: bool = False) -> str:
    return ("*" if p_value < SIGNIFICANT else "") + ("~" if own_signal else "")


def figure(value: float, metric: str) -> str:
    if metric == FAITHFUL:
        return f"{value:.0%}"
    if metric in ("bleu", "chrf"):
        return f"{value:.1f}"
    return f"{value:.1e}" if metric == "parser" and 0 < value < 0.001 else f"{value:.3f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str], file: TextIO) -> None:
    """A table that is also Markdown, with notes under it."""
    table = Table(*(title.replace("|", r"\|") for title in header), box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(cell.replace("|", r"\|") for cell in row))
    console = Console(file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 1000)
    console.print(table)
    console.print("\n".join(notes), soft_wrap=True)
