"""A sweep's scores as a table and a CSV file."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

from sinobench.analysis.points import Point, Value
from sinobench.analysis.statistics import Estimate
from sinobench.analysis.sweep import Sweep
from sinobench.analysis.table import Row, counted
from sinobench.contract.metric import Metric
from sinobench.report.columns import OWN_N, format_estimate, run_notes
from sinobench.report.export import csv_text
from sinobench.report.outputs import write_text
from sinobench.report.table import grid_lines
from sinobench.report.terminal import output, plain

BED_TIME = (
    "Every length scans the same patients, for the same time in each bed position, "
    "so a shorter scanner takes longer."
)

Series = dict[str, list[Estimate | None]]
"""For each method's label, its estimate at each point, or None."""


@dataclass(frozen=True)
class Curves:
    """One metric over a sweep: the scores, and their paired differences from one point."""

    sweep: Sweep
    metric: Metric
    title: str
    patients: int
    scores: Series
    differences: Series

    @classmethod
    def of(cls, sweep: Sweep, metric: Metric) -> Curves:
        means: Series = {}
        paired: Series = {}
        for method, runs in sweep.runs.items():
            labels, rebinned = {run.setup.label for run in runs}, [Row(r).rebinned for r in runs]
            note = " (rebinned)" if all(rebinned) else " (rebinned if timed)" * any(rebinned)
            label = labels.pop() if len(labels) == 1 else method + note
            if keys := sweep.unaffected_by[method]:
                label += f"\n(unaffected by {', '.join(keys)})"
            means[label] = [Row(run).estimates.get(metric.name) for run in runs]
            paired[label] = [sweep.difference(method, i, metric.name) for i in range(len(runs))]
        every = [run for runs in sweep.runs.values() for run in runs]
        patients = max(Row(run).patients for run in every)
        title = f"{sweep.base.name} on {every[0].setup.dataset}, {counted(patients, 'patient')}"
        title += ", with 95 % intervals" * (patients > 1)
        return cls(sweep, metric, title, patients, means, paired)

    def text(self, value: Estimate | None, signed: bool = False) -> str:
        """Write an estimate, with its own n if the metric applies to only some patients."""
        return format_estimate(value, self.metric.unit, signed, self.patients)

    @property
    def counts(self) -> list[int]:
        """The distinct numbers of patients behind the estimates, in rising order."""
        series = [*self.scores.values(), *self.differences.values()]
        return sorted({each.n for found in series for each in found if each})

    @property
    def caveats(self) -> list[str]:
        """What a reader must know to interpret the differences."""
        return [BED_TIME] * (len({point.scenario.length_mm for point in self.sweep.points}) > 1)

    @property
    def quantity(self) -> str:
        return ", ".join(filter(None, [self.metric.name, self.metric.unit]))

    @property
    def against(self) -> str:
        return point_text(self.sweep.points[self.sweep.against])


def print_sweep(shown: Sequence[Curves]) -> None:
    """Print each metric's scores and paired differences, and then the sweep's notes."""
    for curves in shown:
        _print_curves(curves)
    if any(set(curves.counts) - {curves.patients} for curves in shown):
        output.print(plain(OWN_N, "dim"), soft_wrap=True)
    for note in dict.fromkeys([*shown[0].caveats, *_notes(shown[0].sweep)]):
        output.print(plain(note, "yellow"), soft_wrap=True)


def _print_curves(curves: Curves) -> None:
    sweep = curves.sweep
    rows = [plain(", ".join(map(short, point.values.values()))) for point in sweep.points]
    paired = {
        label: [
            "0" if each and index == sweep.against else curves.text(each, signed=True)
            for index, each in enumerate(series)
        ]
        for label, series in curves.differences.items()
    }
    means = {label: list(map(curves.text, series)) for label, series in curves.scores.items()}
    for title, columns in [
        (f"{curves.title}: {curves.quantity}", means),
        (f"Paired difference from {curves.against}", paired),
    ]:
        output.print(plain(title, "bold"), soft_wrap=True)
        lines = grid_lines(", ".join(sweep.keys), rows, list(columns.items()), output.width)
        output.print(*lines, sep="\n", soft_wrap=True)


def _notes(sweep: Sweep) -> list[str]:
    """The notes of every run. A point without a score gives the cause."""
    found: list[str] = []
    for runs in sweep.runs.values():
        for point, run in zip(sweep.points, runs, strict=True):
            causes = [f"No score at {point_text(point)}: {why}" for why in run.failures.values()]
            found += causes[:1] or run_notes(run)
    return found


def write_csv(sweep: Sweep, path: Path) -> None:
    """Write a row for each point and method, with every metric and its paired difference."""
    write_text(path, csv_text(sweep.flat_rows()))


def point_text(point: Point) -> str:
    return ", ".join(f"{key} = {short(value)}" for key, value in point.values.items())


def short(value: Value) -> str:
    """Write 300000 as 3e5, and leave 700, 2.036, inf or text as it is."""
    if isinstance(value, str):
        return value
    if abs(value) < 10_000 or value == inf:
        return f"{value:g}"
    mantissa, exponent = f"{value:e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"
