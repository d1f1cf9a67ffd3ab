"""The data model of a chart, which templates/chart.html renders as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple, Self


@dataclass(frozen=True)
class Axis:
    """An axis that spans from its first tick to its last."""

    title: str
    ticks: Sequence[float]
    is_logarithmic: bool = False

    @classmethod
    def create_linear(cls, title: str, values: Iterable[float], min_span: float = 0.02) -> Self:
        """Return an axis that covers `values`, with a tick step of 1, 2 or 5 times a power of 10.

        The step is at least a fifth of `min_span`, so that a negligible difference is not magnified.
        """
        values = list(values)
        low, high = min(values), max(values)
        min_step = max(high - low, min_span) / 5
        power = 10 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if first == last:
            first, last = (first - 1, last) if first > 0 else (first, last + 1)
        return cls(title, [round(multiple * step, 9) for multiple in range(first, last + 1)])

    @classmethod
    def create_logarithmic(cls, title: str, values: Sequence[float]) -> Self:
        """Return an axis that covers the positive `values`, with a tick at each power of 10."""
        first, last = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
        return cls(title, [10.0**exponent for exponent in range(first, last + 1)], is_logarithmic=True)

    def normalize_value(self, value: float) -> float:
        """Return the position of `value` on the axis, from 0 to 1."""
        scale = math.log10 if self.is_logarithmic else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return (scale(value) - low) / (high - low)


class Point(NamedTuple):
    x: float
    y: float
    tooltip: str
    #: The bounds of the error bar.
    interval: tuple[float, float] | None = None


class Series(NamedTuple):
    points: Sequence[Point]
    #: The system's position in the report, which determines its color and letter.
    system_index: int | None = None


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    x_axis: Axis
    y_axis: Axis
    series: Sequence[Series]
    caption: str = ""
    #: Whether to draw bars from zero instead of a line.
    is_bar_chart: bool = False


def format_system_letter(system_index: int) -> str:
    """Return A to Z, then A1 to Z1, and so on: a short label that does not depend on color."""
    cycle, letter_index = divmod(system_index, len(ascii_uppercase))
    return f"{ascii_uppercase[letter_index]}{cycle or ''}"
