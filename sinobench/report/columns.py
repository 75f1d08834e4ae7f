"""The columns and the notes of a results table, for the terminal, LaTeX and Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sinobench.analysis.statistics import Estimate
from sinobench.analysis.table import GAIN_METRICS, RANKED_BY, Row, Table, counted
from sinobench.contract.metric import Metric
from sinobench.runs.records import Run

ALL = "all"
USUAL_METRICS = ("lesion_response", "detectability", "suvmean_error", "ssim")
OWN_N = "Where a metric applies to only some patients, n counts them."
REBINNED = "A rebinned method was given 2D sinograms, with no timing and no oblique lines."
VALIDATION = "The validation split is development data: tune on it, and report the test split."


@dataclass(frozen=True)
class Column:
    """A column of numbers.

    Attributes:
        name: The metric's, or "p" or "time".
        cells: The text for each row that has a value.
        n: The number of patients behind the values, if it is the same in every row.
        over: For paired differences, the row that was subtracted.
    """

    name: str
    unit: str
    cells: Mapping[Row, str]
    n: int | None = None
    over: str = ""

    @classmethod
    def of(
        cls, name: str, unit: str, values: Mapping[Row, Estimate], patients: int, over: str = ""
    ) -> Column:
        """Format some estimates. If their n differ, those that lack a patient state their own."""
        counts = {value.n for value in values.values()}
        n = counts.pop() if len(counts) == 1 else None
        cells = {r: format_estimate(v, unit, bool(over), n or patients) for r, v in values.items()}
        return cls(name, unit, cells, n, over)


def score_columns(
    table: Table,
    rows: Sequence[Row],
    metrics: Mapping[str, Metric],
    chosen: Sequence[str] = (),
    tested: bool = False,
) -> list[Column]:
    """Return PSNR, its gain over the stronger baseline, other metrics and the time.

    Args:
        rows: Those of the table's rows that will be shown.
        metrics: The registered metrics, for their units.
        chosen: The other metrics' names, or "all". By default they are the usual ones. Naming a
            kind of PSNR adds its gain over every baseline.
        tested: Add the difference from each track's leader, and p values.
    """
    found = dict.fromkeys(name for row in rows for name in row.metrics)
    chosen = list(found) if ALL in chosen else chosen
    columns = []
    for name in dict.fromkeys([RANKED_BY, *(chosen or USUAL_METRICS)]):
        unit = metrics[name].unit if name in metrics else "dB" * (name in GAIN_METRICS)
        values = {row: row.metrics[name] for row in rows if name in row.metrics}
        columns.append(Column.of(name, unit, values, table.patients))
        baselines = [baseline for metric, baseline in table.gain_columns if metric == name]
        paired = {
            base: {
                row: gains[name, base]
                for row, gains in table.gains.items()
                if (name, base) in gains and row.name != base
            }
            for base in (baselines if name in chosen else baselines[:1])
        }
        if tested and name == RANKED_BY:
            paired["the leader"] = table.behind_leader
        for over, differences in paired.items():
            columns.append(Column.of(name, unit, differences, table.patients, over))
            p_values = {r: format_p(d.p) for r, d in differences.items() if d.p is not None}
            columns += [Column("p", "", p_values)] * tested
    times = {row: f"{ms:.1f}" for row in rows if (ms := row.ms_per_slice) is not None}
    return [column for column in (*columns, Column("time", "ms/slice", times)) if column.cells]


def table_notes(table: Table) -> Iterator[str]:
    """Yield what a reader must know to judge a table, and why any method is not ranked in it."""
    yield from table.notes
    if note := table.run.setup.about.get("data_note"):
        yield note
    if table.run.split == "validation":
        yield VALIDATION
    data = re.compile(rf"(?<![\w-]){re.escape(table.dataset)}(?![\w-])")
    favoured = [r for r in table.ranking if data.search(r.run.setup.about.get("training_data", ""))]
    if names := ", ".join(row.name for row in favoured):
        yield f"Favoured here by training or tuning on {table.dataset}: {names}."
    for row in table.ranking:
        if (share := row.metrics.get("fallbacks")) and share.mean:
            yield f"{row.name} fell back on a simpler method in {100 * share.mean:.3g} % of slices."
    if any(row.rebinned for row in table.ranking):
        yield REBINNED
    for row in table.rows:
        if row.withheld:
            yield from list(run_notes(row.run)) or [f"{row.label}: {row.withheld}"]
    if table.missing:
        yield f"Not run: {', '.join(table.missing)}."


def run_notes(run: Run) -> Iterator[str]:
    """Say why a run has no score, and whether its method has seen the patients."""
    label = run.setup.label
    if run.unsupported:
        yield f"{label}: unsupported: {run.unsupported}"
    elif not run.complete:
        yield f"{label}: no score: only {len(run.results)} of {len(run.studies)} studies finished"
    if run.trained_on:
        seen = counted(len(run.trained_on), "patient")
        yield f"{label} was trained on {seen} scored here: {', '.join(run.trained_on[:5])}"


def format_estimate(
    value: Estimate | None, unit: str, signed: bool = False, patients: int | None = None
) -> str:
    """Write `mean ±margin` to as many places as the unit calls for. None gives "".

    An estimate that is not over all of a table's `patients` is followed by its own `(n=7)`.
    """
    if value is None:
        return ""
    places = {"dB": 2, "%": 1}.get(unit, 3)
    mean = f"{value.mean:{'+' if signed else ''}z.{places}f}"
    margin = "" if value.high is None else f" ±{value.high - value.mean:.{places}f}"
    return mean + margin + ("" if patients in (None, value.n) else f" (n={value.n})")


def format_p(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
