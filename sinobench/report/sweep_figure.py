"""The figures of a sweep: paired differences from one point, or one metric against another."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, product
from math import ceil, inf, nan, prod
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from matplotlib.transforms import ScaledTranslation

from sinobench.analysis.points import Value
from sinobench.analysis.statistics import Estimate
from sinobench.analysis.sweep import Sweep
from sinobench.report.figures import COLOURS, saved_figure, wrapped
from sinobench.report.sweep import Curves, point_text, short

MARKERS = "osD^v<>P"
SIZES: dict[str, Any] = {"markersize": 4, "linewidth": 1.4, "elinewidth": 0.8, "capsize": 2.5}
LOG_RANGE = 20  # values that span this factor get a logarithmic axis
MAX_TICKS = 9
PANELS_ACROSS = 3
MAX_HEIGHT_IN = 60
ABOVE_GRID = 1.6  # a zorder: above the grid and below the curves

Lines = Mapping[str, Sequence[Estimate | None]]


def plot_sweep(curves: Curves, path: Path) -> None:
    """Plot curves for one key or a full grid of two. Any other points get a row each."""
    points, axes = curves.sweep.points, _axes(curves.sweep)
    if len(axes) == 1:
        _plot_one_key(curves, axes[0], path)
    elif len(axes) == 2 and len(points) == len(axes[0]) * len(axes[1]):
        _plot_two_keys(curves, axes[0], axes[1], path)
    else:
        _plot_rows(curves, path)


def plot_trade_off(up: Curves, across: Curves, path: Path) -> None:
    """Plot one metric's means against another's, with a curve for each method.

    A curve follows the first key, whose values label its points. With a full grid of two keys,
    each value of the second has its own curve. Any other points are not joined.
    """
    sweep, keys = up.sweep, up.sweep.keys
    joined = len(keys) <= 2 and len(sweep.points) == prod(map(len, _axes(sweep)))
    groups = defaultdict(list)
    for index, point in enumerate(sweep.points):
        rest = "".join(f", {key} = {short(point.values[key])}" for key in keys[1:] if joined)
        groups[rest].append(index)
    named = keys[:1] if joined else keys
    with _figure([up, across], path, up.title, 8.4, 5) as figure:
        axes, lines, labels = figure.subplots(), [], []
        styles = zip(cycle(COLOURS), cycle(MARKERS))
        for (method, scores), (rest, indices) in product(up.scores.items(), groups.items()):
            if not (drawn := [i for i in indices if scores[i] and across.scores[method][i]]):
                continue
            ys, y_bars = _means_and_margins([scores[i] for i in drawn])
            xs, x_bars = _means_and_margins([across.scores[method][i] for i in drawn])
            colour, marker = next(styles)
            style: dict[str, Any] = {"fmt": marker + "-" * joined, "color": colour, "capsize": 0}
            lines.append(
                axes.errorbar(xs, ys, y_bars, x_bars, ecolor=(colour, 0.25), **SIZES | style)
            )
            labels.append(method + rest)
            texts = defaultdict(list)  # points that coincide share a label
            for index, x, y in zip(drawn, xs, ys, strict=True):
                values = sweep.points[index].values
                texts[float(f"{x:.4g}"), float(f"{y:.4g}")].append(
                    ", ".join(short(values[key]) for key in named)
                )
            for place, text in texts.items():
                label = wrapped("; ".join(text), 24)
                axes.annotate(
                    label, place, (4, -10), textcoords="offset points", color=colour, size=7
                )
        axes.set(xlabel=_score_label(across), ylabel=_score_label(up))
        axes.set_title(wrapped(f"Points are labelled with {', '.join(named)}", 60))
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
        _legend(axes, lines, labels)


def _axes(sweep: Sweep) -> list[list[Value]]:
    """List each key's distinct values."""
    return [list(dict.fromkeys(p.values[key] for p in sweep.points)) for key in sweep.keys]


@contextmanager
def _figure(shown: Sequence[Curves], path: Path, title: str, *size_in: float) -> Iterator[Figure]:
    """Yield the figure, with the sweep's caveats and any smaller n written beneath it."""
    notes = shown[0].caveats
    for curves in shown:
        if set(counts := curves.counts) - {curves.patients}:
            span = " to ".join(map(str, sorted({counts[0], counts[-1]})))
            notes = [*notes, f"{curves.metric.name} applies to {span} of the patients."]
    with saved_figure(path, title, *size_in) as figure:
        if notes:
            figure.supxlabel(wrapped(" ".join(notes), int(14 * size_in[0])), fontsize=8)
        yield figure


def _plot_one_key(curves: Curves, values: list[Value], path: Path) -> None:
    """The differences, beside the mean scores, which show how the methods compare."""
    means = {
        label: [score and replace(score, low=None, high=None) for score in scores]
        for label, scores in curves.scores.items()
    }
    with _figure([curves], path, curves.title, 9.6, 3.9) as figure:
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        _draw_lines(left, values, curves.differences)
        _mark_zero(left, curves)
        lines = _draw_lines(right, values, means)
        key = curves.sweep.keys[0]
        left.set(title=wrapped(f"Paired difference from {curves.against}", 60), xlabel=key)
        right.set(title="Mean score", xlabel=key, ylabel=curves.quantity)
        _legend(left, lines, list(means))


def _plot_two_keys(curves: Curves, values: list[Value], others: list[Value], path: Path) -> None:
    """A panel for each method, with a line for each value of the second key."""
    (key, other_key), panels = curves.sweep.keys, len(curves.differences)
    index = {tuple(point.values.values()): i for i, point in enumerate(curves.sweep.points)}
    columns, rows = min(panels, PANELS_ACROSS), ceil(panels / PANELS_ACROSS)
    title = f"{curves.title}: paired difference from {curves.against}"
    with _figure([curves], path, title, 3.4 * columns + 3.4, 3.1 * rows + 1) as figure:
        grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
        for axes, (label, found) in zip(grid.flat, curves.differences.items(), strict=False):
            series = {short(other): [found[index[v, other]] for v in values] for other in others}
            lines = _draw_lines(axes, values, series)
            _mark_zero(axes, curves)
            axes.set(title=wrapped(label, 40), xlabel=key)
        for axes in grid.flat[panels:]:
            axes.remove()
        for axes in grid[:, 1:].flat:
            axes.set_ylabel("")
        _legend(grid[0, 0], lines, list(series), other_key)


def _plot_rows(curves: Curves, path: Path) -> None:
    """A row for each point, with each method's difference drawn and written out."""
    points, count = curves.sweep.points, len(curves.differences)
    height_in = min(1.5 + len(points) * (0.25 + 0.25 * count), MAX_HEIGHT_IN)
    with _figure([curves], path, curves.title, 9, height_in) as figure:
        axes, lines = figure.subplots(), []
        styles = zip(curves.differences.values(), cycle(COLOURS), cycle(MARKERS), strict=False)
        for place, (found, colour, marker) in enumerate(styles):
            ys = [row + (place - (count - 1) / 2) / (count + 1) for row in range(len(points))]
            means, bars = _means_and_margins(found)
            lines.append(axes.errorbar(means, ys, xerr=bars, fmt=marker, color=colour, **SIZES))
            for row, (y, each) in enumerate(zip(ys, found, strict=True)):
                text = curves.text(each, signed=True) or "no score"
                text = "0" if each and row == curves.sweep.against else text
                axes.text(
                    1.02, y, text, color=colour, va="center", transform=axes.get_yaxis_transform()
                )
        axes.axvline(0, color="0.5", linewidth=0.8, zorder=ABOVE_GRID)
        axes.set_yticks(range(len(points)), [wrapped(point_text(point), 40) for point in points])
        axes.set_title(wrapped(f"Paired difference from {curves.against}", 60))
        axes.set(ylim=(len(points) - 0.5, -0.5), xlabel=_difference_label(curves))
        axes.grid(axis="x", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
        _legend(axes, lines, list(curves.differences))


def _score_label(curves: Curves) -> str:
    best = curves.metric.best
    ideal = f"{best} is better" if isinstance(best, str) else f"ideally {best:g}"
    return f"{curves.quantity} ({ideal})"


def _difference_label(curves: Curves) -> str:
    best = curves.metric.best
    return f"difference in {curves.quantity}" + f" ({best} is better)" * isinstance(best, str)


def _mark_zero(axes: Axes, curves: Curves) -> None:
    axes.axhline(0, color="0.5", linewidth=0.8, zorder=ABOVE_GRID)
    axes.set_ylabel(_difference_label(curves))


def _legend(axes: Axes, lines: list[ErrorbarContainer], labels: list[str], title: str = "") -> None:
    handles, texts = [line.lines[0] for line in lines], [wrapped(text, 28) for text in labels]
    axes.figure.legend(handles, texts, title=title, loc="outside right center")


def _draw_lines(axes: Axes, values: list[Value], series: Lines) -> list[ErrorbarContainer]:
    """Draw each series against the values, a few points apart so that no interval hides another."""
    xs, lines = _set_x_axis(axes, values), []
    order = sorted(range(len(xs)), key=xs.__getitem__)
    joined = not any(isinstance(value, str) for value in values)
    step_in = min(3.5, 18 / len(series)) / 72
    styles = zip(series.values(), cycle(COLOURS), cycle(MARKERS), strict=False)
    for found, colour, marker in styles:
        means, bars = _means_and_margins([found[index] for index in order])
        style = marker + "-" * joined
        lines.append(axes.errorbar(sorted(xs), means, bars, fmt=style, color=colour, **SIZES))
    axes.update_datalim([(x, 0) for x in xs], updatey=False)  # points without a score show too
    for place, line in enumerate(lines):
        shift_in = (place - (len(lines) - 1) / 2) * step_in
        shift = ScaledTranslation(shift_in, 0, axes.figure.dpi_scale_trans)
        for artist in line.get_children():
            artist.set_transform(axes.transData + shift)
    axes.margins(x=0.08)
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    return lines


def _means_and_margins(found: Sequence[Estimate | None]) -> tuple[list[float], list[float] | None]:
    margins = [each.high - each.mean if each and each.high is not None else nan for each in found]
    means = [each.mean if each else nan for each in found]
    return means, margins if any(margin >= 0 for margin in margins) else None


def _set_x_axis(axes: Axes, values: list[Value]) -> list[float]:
    """Return where each value goes. Text is evenly spaced, and inf lies past a dotted line."""
    finite = sorted(value for value in values if not isinstance(value, str) and value < inf)
    if len(finite) < 2 or any(isinstance(value, str) for value in values):
        axes.set_xticks(range(len(values)), [wrapped(short(value), 16) for value in values])
        return list(range(len(values)))
    first, last = finite[0], finite[-1]
    edge, end = (last + share * (last - first) for share in (0.2, 0.4))
    if 0 < LOG_RANGE * first <= last:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        edge, end = (last * (last / first) ** share for share in (0.2, 0.4))
    ticks = {value: short(value) for value in finite[:: ceil(len(finite) / MAX_TICKS)]}
    if inf in values:
        ticks[end] = "inf"
        axes.axvline(edge, color="0.6", linewidth=0.8, linestyle=":")
    axes.set_xticks(list(ticks), list(ticks.values()))
    return [min(float(value), end) for value in values]
