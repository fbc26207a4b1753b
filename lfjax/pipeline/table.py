"""The results as a table for a terminal."""

import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from lfjax.llm.api.ledger import describe

_SIGNIFICANT = 0.01


def print_results(results: dict[str, Any]) -> None:
    metrics = list(results["methods"]["final"])
    table = Table("method", *metrics, box=box.MARKDOWN)
    for method in results["methods"]:
        table.add_row(method, *(_cell(results, method, metric) for metric in metrics))
    rows = results["rows"]
    notes = [
        f"Means over {rows['test']:,} test rows, with 95% intervals. Dev chose {results['final_method']} as final.",
        f"* differs from {results['baseline']} (p < {_SIGNIFICANT}).  ~ scored by a signal that the method uses.",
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
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    console.print(table)
    console.print("\n".join(notes), soft_wrap=True)


def _cell(results: dict[str, Any], method: str, metric: str) -> str:
    digits = 1 if metric in ("bleu", "chrf") else 3
    low, high = results["intervals"][method][metric]
    marks = "*" * (results["p_values"][method][metric] < _SIGNIFICANT) + "~" * (metric in results["own_signal"][method])
    return f"{results['methods'][method][metric]:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}] {marks}"
