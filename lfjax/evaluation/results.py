"""What results.json holds."""

from typing import Any, NotRequired, TypedDict

FAITHFUL = "faithful"
"""The column of the share of outputs that the run itself takes for faithful."""

Table = dict[str, dict[str, float]]
"""By method, and then by metric."""


class Comparison(TypedDict):
    baseline: str
    methods: Table
    """Means over rows."""
    intervals: dict[str, dict[str, list[float] | None]]
    """None on a test set that is too small for one."""
    p_values: Table
    """Against the baseline."""
    per_source: Table
    gap_closed: NotRequired[Table]
    seen: NotRequired[Table]
    unseen: NotRequired[Table]


class Editing(TypedDict, total=False):
    final_editing: str
    edited: dict[str, float]
    """For each method, the share of rows whose output is not their draft."""
    action_f1: dict[str, float | None]
    untrained: list[str]
    """Baselines that were asked for, and that the run has not trained."""


class Results(Comparison, Editing):
    final_method: str
    unavailable: list[str]
    own_signal: dict[str, list[str]]
    """For each method, the metrics that it was trained, fitted or chosen by."""
    signatures: dict[str, str]
    models: dict[str, str]
    judge: dict[str, Any] | None
    costs: dict[str, Any]
    rows: dict[str, int]
    """How many are in the test set, were seen in training, have no output, and had a call that failed."""
    cut_candidates: dict[str, int]
    tests: NotRequired[dict[str, "Results"]]
    """The further test sets'."""
