"""The results as a table for a terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from lfjax.llm.api.ledger import describe

SIGNIFICANT = 0.01


def print_results(results: dict[str, Any]) -> None:
    metrics = list(results["methods"]["final"])
    cells = [[method, *(_cell(results, method, metric) for metric in metrics)] for method in results["methods"]]
    rows = results["rows"]
    notes = [
        f"Means over {rows['test']:,} test rows, with 95% intervals. Dev chose {results['final_method']} as final.",
        f"* differs from {results['baseline']} (p < {SIGNIFICANT}).  ~ scored by a signal that the method uses.",
    ]
    if results["unavailable"]:
        notes.append(f"Unavailable without log-probabilities or counts: {', '.join(results['unavailable'])}.")
    if "seen" in results and "unseen" in results:
        seen, unseen = (results[part]["final"].get(metrics[0], float("nan")) for part in ("seen", "unseen"))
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
    if results["costs"]["requests"]:
        notes.append(f"API use: {describe(results['costs'])}.")
    notes += [f"{name}: {signature}" for name, signature in results["signatures"].items()]
    print_table(["method", *metrics], cells, notes, sys.stdout)


def _cell(results: dict[str, Any], method: str, metric: str) -> str:
    low, high = (figure(bound, metric) for bound in results["intervals"][method][metric])
    marks = "*" * (results["p_values"][method][metric] < SIGNIFICANT) + "~" * (metric in results["own_signal"][method])
    return f"{figure(results['methods'][method][metric], metric)} [{low}, {high}] {marks}"


def figure(value: float, metric: str) -> str:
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
