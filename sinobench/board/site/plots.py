"""The layout of plots, in percentages, so that they fit any width with their text unscaled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import floor, log10

import numpy as np
from matplotlib.ticker import MaxNLocator

from sinobench.analysis.statistics import Estimate
from sinobench.board.site.tables import SiteRow, SiteTable, cohort
from sinobench.files import hash_values

X_RANGE = 4, 88  # per cent of the width; the rest is for the lines that lead to the labels


@dataclass(frozen=True)
class Point:
    """`x`, `y` and the interval's ends are per cent from the left and the top."""

    row: SiteRow
    x: float
    y: float
    low: float
    high: float
    text: str


@dataclass(frozen=True)
class Plot:
    """Ticks are a position and its text. Each method has a series, the highest first."""

    caption: str
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[list[Point]]


Data = Mapping[str, Sequence[tuple[float, Estimate, SiteRow]]]
"""By a method's name, the x, the y and the row of each of its points."""


def gap_plots(tables: Sequence[SiteTable]) -> Iterator[Plot]:
    """Plot PSNR against gap size, for tables that differ only in the size of one wedge."""
    families: dict[str, dict[float, SiteTable]] = defaultdict(dict)
    for table in tables:
        settings = table.settings
        if table.ranking and [part["kind"] for part in settings["missing"]] == ["wedge"]:
            wedge = settings["missing"][0]
            rest = {**settings, "missing": {**wedge, "gap_degrees": 0}, "version": 0}
            family = families[hash_values(cohort(table.rows[0]), rest)]
            family.setdefault(wedge["gap_degrees"], table)
    for family in (dict(sorted(f.items())) for f in families.values() if len(f) > 1):
        data = defaultdict(list)
        for gap, table in family.items():
            for row in table.ranking:
                data[row.name].append((gap, Estimate(row.metrics["psnr"].mean, None, None), row))
        caption = "Quality against gap size: " + ", ".join(t.scenario for t in family.values())
        yield _plot(caption, "Missing views, degrees", "PSNR, dB", data, list(family), log=False)


def time_plots(table: SiteTable, baseline: str) -> Iterator[Plot]:
    """Plot gain against time, for each kind of hardware that timed two methods or more."""
    for hardware in table.hardware:
        data = {
            row.name: [(ms, gain, row)]
            for row in table.ranking
            if (ms := row.ms_by_hardware.get(hardware))
            and (gain := table.gains[row].get(("psnr", baseline)))
        }
        if len(data) > 1:
            powers = [log10(points[0][0]) for points in data.values()]
            ticks = [10.0**power for power in range(floor(min(powers)), floor(max(powers)) + 2)]
            caption = f"Quality against time, on {hardware}"
            y_title = f"PSNR gain over {baseline}, dB"
            yield _plot(caption, "Time for a slice, ms", y_title, data, ticks, log=True)


def _plot(
    caption: str, x_title: str, y_title: str, data: Data, x_ticks: Sequence[float], log: bool
) -> Plot:
    estimates = [y for points in data.values() for _, y, _ in points]
    values = [value for y in estimates for value in (y.mean, y.low, y.high) if value is not None]
    y_ticks = MaxNLocator(9, steps=[1, 2, 5, 10]).tick_values(min(values) - 0.1, max(values) + 0.1)
    scale = log10 if log else float

    def across(x: float) -> float:
        ends = [scale(x_ticks[0]), scale(x_ticks[-1])]
        return round(float(np.interp(scale(x), ends, X_RANGE)), 2)

    def down(y: float) -> float:
        return round(float(np.interp(y, [y_ticks[0], y_ticks[-1]], [100, 0])), 2)

    def point(x: float, y: Estimate, row: SiteRow) -> Point:
        low, high = (down(y.mean if end is None else end) for end in (y.low, y.high))
        return Point(row, across(x), down(y.mean), low, high, f"{y.mean:.2f} dB at {x:.4g}")

    series = sorted(([point(*p) for p in line] for line in data.values()), key=lambda s: s[-1].y)
    ticks = [(across(x), f"{x:,g}") for x in x_ticks], [(down(y), f"{y:zg}") for y in y_ticks]
    return Plot(caption, x_title, y_title, *ticks, series)
