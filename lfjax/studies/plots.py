"""The studies' plots. Each is a grid of panels, one for each title."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

_COLUMNS = 4


def dots(panels: Mapping[str, Mapping[str, float | tuple[float, float]]]) -> Figure:
    """A dot for each name, with a bar where a value comes with its spread."""
    names = [name.split("\n") for values in panels.values() for name in values]
    width = 3.5 + 0.09 * max(len(line) for name in names for line in name)
    figure, grid = _grid(list(panels), width, 1.2 + 0.25 * max(map(len, names)) * max(map(len, panels.values())))
    for axes, values in zip(grid, panels.values(), strict=True):
        means, spreads = zip(*(v if isinstance(v, tuple) else (v, 0) for v in values.values()), strict=True)
        axes.errorbar(means, range(len(values)), xerr=spreads, fmt="o")
        axes.set_yticks(range(len(values)), list(values), parse_math=False)
        axes.invert_yaxis()
    return figure


def lines(panels: Mapping[str, Mapping[str, Sequence[float]]], steps: Sequence[int], step_name: str) -> Figure:
    """A line for each name, over evenly spaced steps."""
    figure, grid = _grid(list(panels), 4.5, 3.5)
    for axes, series in zip(grid, panels.values(), strict=True):
        for name, values in series.items():
            axes.plot(list(map(str, steps)), values, "o-", label=name)
        axes.set_xlabel(step_name)
    grid[0].legend()
    return figure


def _grid(titles: list[str], width: float, height: float) -> tuple[Figure, list[Any]]:
    rows, columns = math.ceil(len(titles) / _COLUMNS), min(len(titles), _COLUMNS)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for axes, title in zip(grid, titles, strict=True):
        axes.set_title(title, parse_math=False)
        axes.grid(alpha=0.3)
    return figure, grid
