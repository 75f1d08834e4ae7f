"""What the front page concludes from several tables: the best method, and every method's gains."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from sinobench.analysis.statistics import Estimate
from sinobench.analysis.table import GROUPS
from sinobench.board.site.tables import SiteRow, SiteTable
from sinobench.contract.dataset import patient_of

LESION_METRIC = "suvmean_error"


@dataclass(frozen=True)
class Cell:
    """A row's PSNR gain, or why there is none. `heat` is its share of the column's largest."""

    reason: str = ""
    row: SiteRow | None = None
    gain: Estimate | None = None
    lesion: Estimate | None = None
    leads: bool = False
    heat: float = 0.0


def overview(tables: Sequence[SiteTable], baseline: str) -> dict[SiteRow, list[Cell]]:
    """Return each method's cells under one of its rows, by group and then by mean position."""
    positions, rows = defaultdict(list), {}
    for table in tables:
        for index, row in enumerate(table.ranking):
            positions[row.group, row.name].append(index / len(table.ranking))
            rows[row.group, row.name] = row
    order = sorted(rows, key=lambda key: (list(GROUPS).index(key[0]), fmean(positions[key]), key))
    return {rows[key]: [_cell(table, *key, baseline) for table in tables] for key in order}


def _cell(table: SiteTable, group: str, name: str, baseline: str) -> Cell:
    row, key = table.row(name), ("psnr", baseline)
    if row is None or row.withheld or row.group != group:
        return Cell(row.withheld or "in the other track" if row else "not run")
    if (gain := table.gains[row].get(key)) is None:
        return Cell("no baseline")
    largest = max(abs(table.gains[r][key].mean) for r in table.ranking if r.group != "reference")
    heat = gain.mean / largest if largest and group != "reference" else 0.0
    return Cell("", row, gain, row.metrics.get(LESION_METRIC), table.leads(row), heat)


def deciding_table(tables: Sequence[SiteTable], development: Collection[str]) -> SiteTable | None:
    """Return the table that says which method is best on real patients in a realistic scanner.

    It leaves out `development` data sets and patients, and has each method once, at its best.
    """
    found = []
    for table in tables:
        run, rows = table.run, dict[str, SiteRow]()
        studies = {k: v for k, v in run.studies.items() if patient_of(k) not in development}
        realistic = {part["kind"] for part in table.settings["missing"]} & {"panels", "arcs"}
        if realistic and table.noisy and run.split == "test" and table.dataset not in development:
            kept = [replace(r, run=replace(r.run, studies=studies)) for r in table.rows]
            for row in SiteTable(kept).ranking if kept[0].patients > 1 else ():
                if row.role != "reference":
                    rows.setdefault(row.run.setup.identity["name"], row)
        if len(rows) > 1:
            found.append(SiteTable([*rows.values()], table.variant, table.missing))
    found.sort(key=lambda t: (-t.protocol, len(t.missing), "tof_ps" not in t.settings, -t.patients))
    return next(iter(found), None)
