"""The site's results tables, made from a board's entries or from a user's stored runs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sinobench.analysis.table import Row, Table
from sinobench.board.entry import Entry, file_name, read_board, table_sampling
from sinobench.board.standing import Standing, read_standings
from sinobench.errors import InputError
from sinobench.files import hash_values
from sinobench.plugin.registry import Registry
from sinobench.runs.store import Store

MARKS = {
    "self-reported": ("†", "nobody has recomputed it"),
    "spot-checked": ("‡", "only part of it was verified"),
    "stale": ("§", "its method, scenario or data have changed since"),
}
"""The sign and the meaning of each status that is ranked although it is not reproduced."""


@dataclass(frozen=True, eq=False)
class SiteRow(Row):
    """A row with its provenance. A user's own run has no standing, and may be unfinished."""

    entry: Entry
    standing: Standing | None = None

    @property
    def page(self) -> str:
        return f"methods/{file_name(self.name)}.html"

    @property
    def status(self) -> str:
        return self.standing.status if self.standing else ""

    @property
    def withheld(self) -> str:
        if self.standing and self.standing.failed and not self.unscored:
            return "not reproduced: verification disagrees with its entry"
        return super().withheld


class SiteTable(Table[SiteRow]):
    @property
    def stem(self) -> str:
        """The path of the table's files in the site, without a suffix."""
        name = ".".join(filter(None, [file_name(self.scenario), self.variant]))
        subfolder = "" if self.current else f"protocol-{self.protocol}/"
        return f"results/{subfolder}{file_name(self.dataset)}/{name}"

    @property
    def download(self) -> str:
        """The same, with a file's name that says which table it is."""
        return f"{self.stem}/{self.stem.removeprefix('results/').replace('/', '_')}"

    @property
    def section(self) -> str:
        """The heading under which it is listed: its data set, and its protocol if not today's."""
        return self.dataset if self.current else f"{self.dataset}, protocol {self.protocol}"

    @property
    def settings(self) -> dict[str, Any]:
        return self.run.setup.identity["scenario"]

    @property
    def noisy(self) -> bool:
        return self.settings["counts"] not in (None, "inf")

    @property
    def absent(self) -> dict[str, str]:
        """Why each method that has no score here lacks one, by its label."""
        withheld = {row.label: row.withheld for row in self.rows if row.withheld}
        return withheld | dict.fromkeys(self.missing, "not run")


def board_rows(folder: Path, receipts: Path | None = None) -> list[SiteRow]:
    if not (entries := read_board(folder)):
        raise InputError(f"{folder} holds no entries. For your own runs, give --from RESULTS.")
    standings = read_standings(entries, receipts)
    return [SiteRow(entry.run, entry, standings[entry.name]) for entry in entries]


def stored_rows(folder: Path, registry: Registry) -> list[SiteRow]:
    """Return a row for every run in a folder of results, the latest last."""
    if not (runs := list(Store(folder).runs())):
        raise InputError(f"{folder} holds no results of `sinobench run`")
    return [SiteRow(r, Entry(r, local_data=r.setup.dataset not in registry.datasets)) for r in runs]


def tabulate(
    rows: Iterable[SiteRow], registry: Registry, notes: Mapping[str, str] = {}
) -> list[SiteTable]:
    """Sort rows into tables: today's protocol and real cohorts first. `notes` are by data set.

    A method's latest run is the one kept. It is `missing` from its protocol's other tables.
    """
    groups: dict[str, dict[str, SiteRow]] = {}
    for row in rows:
        key = hash_values(cohort(row), row.run.setup.scenario, row.run.setup.identity["scenario"])
        groups[key] = groups.pop(key, {}) | {row.name: row}  # moves the group to the end

    def order(table: SiteTable) -> tuple[object, ...]:
        generated = getattr(registry.datasets.get(table.dataset), "synthetic", True)
        data = generated, known_first(table.dataset, registry.datasets)
        scenario = known_first(table.scenario, registry.scenarios)
        return not table.current, -table.protocol, data, scenario, len(table.caveats)

    def completed(table: SiteTable) -> SiteTable:
        peers = (row for other in tables if other.protocol == table.protocol for row in other.rows)
        missing = sorted({r.name for r in peers if r.role != "reference" and not table.row(r.name)})
        variant = "" if table in first.values() else table.variant
        note = notes.get(table.dataset)
        return replace(table, variant=variant, missing=missing, notes=[note] if note else [])

    tables = [SiteTable(list(group.values()), key[:6]) for key, group in reversed(groups.items())]
    tables.sort(key=order)
    first = {(table.section, table.scenario): table for table in reversed(tables)}
    return list(map(completed, tables))


def cohort(row: SiteRow) -> str:
    """Return a hash that is equal for runs that scored the same slices, in any scenario."""
    run, identity = row.run, row.run.setup.identity
    loader = "" if row.standing else identity.get("data")  # a board's data are verified instead
    sampling = vars(table_sampling(run))
    return hash_values(run.setup.dataset, run.studies, loader, sampling, identity["protocol"])


def marks(rows: Iterable[Row]) -> str:
    """Return the signs of those rows that are not reproduced."""
    found = {row.status for row in rows}
    return "".join(sign for status, (sign, _) in MARKS.items() if status in found)


def marks_key(rows: Iterable[Row]) -> str:
    """Explain the signs that `marks` gives these rows."""
    found = {row.status for row in rows}
    return " ".join(f"{sign} {s}: {meaning}." for s, (sign, meaning) in MARKS.items() if s in found)


def known_first(name: str, known: Iterable[str]) -> tuple[int, str]:
    """Return a sort key: the known names in their order, then the others alphabetically."""
    return [*known, name].index(name), name


def strongest_baseline(tables: Iterable[Table]) -> str:
    """Return the name of the baseline that is best in the most tables, or "" if none ran."""
    leaders = (next((r.name for r in t.ranking if r.role == "baseline"), "") for t in tables)
    return next((name for name, _ in Counter(leaders).most_common() if name), "")
