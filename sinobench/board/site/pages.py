"""Render every file of the site from its tables, notes and pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from sinobench.analysis.table import GROUPS, counted
from sinobench.board.entry import file_name
from sinobench.board.site import downloads, plots
from sinobench.board.site.notes import Notes
from sinobench.board.site.overview import overview
from sinobench.board.site.pictures import ViewerSlice
from sinobench.board.site.tables import (
    SiteRow,
    SiteTable,
    known_first,
    marks,
    marks_key,
    strongest_baseline,
)
from sinobench.contract.metric import Metric
from sinobench.plugin.registry import Registry
from sinobench.report.export import export_text
from sinobench.report.table import format_estimate
from sinobench.scanners.scenario import PROTOCOL_VERSION

HERE = Path(__file__).parent
HEADLINE_COLUMNS = 6
COLOURS = 10  # as many as the stylesheet has


@dataclass(frozen=True)
class Site:
    """What the templates are given."""

    tables: Sequence[SiteTable]
    registry: Registry
    notes: Notes
    slices: Sequence[ViewerSlice]

    @property
    def private(self) -> bool:
        return self.tables[0].rows[0].standing is None

    @cached_property
    def baseline(self) -> str:
        return next(filter(None, map(strongest_baseline, self.protocols.values())), "")

    @cached_property
    def protocols(self) -> dict[int, list[SiteTable]]:
        return {key: list(tables) for key, tables in groupby(self.tables, lambda t: t.protocol)}

    @cached_property
    def sections(self) -> dict[str, list[SiteTable]]:
        return {key: list(tables) for key, tables in groupby(self.tables, lambda t: t.section)}

    @cached_property
    def methods(self) -> dict[str, SiteRow]:
        """One row for each method, in order of registration."""

        def order(row: SiteRow) -> tuple[object, ...]:
            name = known_first(row.run.setup.identity["name"], self.registry.methods)
            return row.role == "reference", name, row.name

        rows = (row for table in reversed(self.tables) for row in table.rows)
        return {row.name: row for row in sorted(rows, key=order)}

    def headline(self, protocol: int) -> list[SiteTable]:
        """Return the tables of one protocol that `headline.md` shows."""
        tables = self.protocols[protocol]
        named = {f"{t.dataset}/{t.scenario}": t for t in tables if not t.variant}
        noted = [named[name] for name in self.notes.headline if name in named]
        return noted or tables[:HEADLINE_COLUMNS]

    def colour(self, row: SiteRow) -> str:
        """Return a method's colour as a CSS class, the same on every page."""
        if row.role == "reference":
            return "reference"
        return f"c{list(self.methods).index(row.name) % COLOURS}"

    def description(self, table: SiteTable) -> str:
        """Describe a table's data set: its own summary, then the board's note."""
        parts = table.run.setup.about["data_summary"], self.notes.data.get(table.dataset)
        return " ".join(f"{text.rstrip('.')}." for text in parts if text)

    def summary(self, table: SiteTable) -> str:
        """Return the scenario's summary, if the table has the registered scenario's settings."""
        scenario = self.registry.scenarios.get(table.scenario)
        same = scenario and scenario.settings == table.run.setup.identity["scenario"]
        return scenario.summary if scenario and same else ""

    def metrics(self, table: SiteTable) -> list[Metric]:
        """Return a table's metrics. One whose plugin is not installed has only its name."""
        known = self.registry.metrics
        names = {name for row in table.ranking for name in row.metrics}
        ordered = sorted(names, key=lambda name: known_first(name, known))
        return [known.get(name) or Metric(name, "") for name in ordered]


def site_files(site: Site) -> dict[str, bytes]:
    """Return the content of each file, by its path."""
    templates = Environment(
        loader=FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "file_name": file_name, "estimate": format_estimate}
    templates.filters |= {"marks": marks, "marks_key": marks_key}
    templates.globals |= {"site": site, "version": version("sinobench"), "GROUPS": GROUPS}
    templates.globals |= {"overview": overview, "plots": plots, "PROTOCOL": PROTOCOL_VERSION}

    texts = {
        "results.csv": downloads.results_csv(site.tables),
        "results.json": downloads.results_json(site.tables),
        "studies.csv": downloads.studies_csv(site.tables),
        "headline.md": "\n".join(
            downloads.headline(site.headline(each), site.baseline) for each in site.protocols
        ),
    }

    def page(path: str, template: str, **values: object) -> None:
        texts[path] = templates.get_template(template).render(values, root="../" * path.count("/"))

    page("index.html", "index.html")
    if site.slices:
        page("viewer.html", "viewer.html")
    for row in site.methods.values():
        page(row.page, "method.html", method=row)
    for table in site.tables:
        page(f"{table.stem}.html", "results.html", table=table)
        texts[f"{table.stem}.csv"] = downloads.results_csv([table])
        texts[f"{table.stem}.json"] = downloads.results_json([table])
        texts[f"{table.stem}.tex"] = export_text([table], ".tex", site.registry.metrics)
    files = {path: text.encode() for path, text in texts.items()}
    files |= {f"static/{path.name}": path.read_bytes() for path in (HERE / "static").iterdir()}
    return files | {path: png for each in site.slices for path, png in each.files.items()}
