"""Computes the points of the dashboard's SVG plots, in a 100 by 100 box that the page stretches."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ujin.engine.history.series import Series


class Dot(NamedTuple):
    x: float
    y: float
    ts: float
    value: float


class Plot(NamedTuple):
    dots: list[Dot]
    low: float
    high: float

    @property
    def steps(self) -> str:
        """The SVG path of a step line, which holds each value until the next."""
        first, *rest = self.dots
        return f"M{first.x} {first.y}" + "".join(f"H{dot.x}V{dot.y}" for dot in rest)


def plot(points: Series, scale: Callable[[float], float] = float) -> Plot | None:
    """Scale the points into the box, or return None if there are fewer than two."""
    if len(points) < 2:
        return None
    times, values = zip(*points, strict=True)
    xs, ys = _percentages(times), _percentages([scale(value) for value in values])
    dots = [Dot(x, round(100 - y, 2), *point) for x, y, point in zip(xs, ys, points, strict=True)]
    return Plot(dots, min(values), max(values))


def pace(runs: Sequence[dict[str, Any]]) -> Plot | None:
    """Plot the time between polls on a log scale. `runs` must be oldest first."""
    times = [run["finished_at"] for run in runs]
    return plot([(now, max(0.01, now - before)) for before, now in pairwise(times)], math.log)


def _percentages(values: Sequence[float]) -> list[float]:
    low, span = min(values), max(values) - min(values)
    return [round(100 * (value - low) / span, 2) if span else 50.0 for value in values]
