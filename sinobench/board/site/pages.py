"""Render every file of the site from its tables, notes and pictures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from sinobench.analysis.table import GROUPS, counted
from sinobench.board.site import downloads, plots
from sinobench.board.site.notes import Notes
from sinobench.board.site.overview import deciding_table, overview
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
from sinobench.report.columns import format_estimate, format_p
from sinobench.report.export import SUFFIXES, export_text
from sinobench.scanners.scenario import PROTOCOL_VERSION

HERE = Path(__file__).parent
HEADLINE_COLUMNS = 6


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

    @cached_property
    def deciding(self) -> SiteTable | None:
        """The table behind the front page's first sentence. Data must be known to be real."""
        real = {d.name for d in self.registry.datasets.values() if not (d.synthetic or d.recorded)}
        tables = [t for t in self.tables if t.dataset in real or t.rows[0].entry.local_data]
        return deciding_table(tables, self.notes.development)

    def colour(self, row: SiteRow) -> str:
        """Return a method's colour, the same on every page. The golden angle keeps hues apart."""
        index, chroma = list(self.methods).index(row.name), 0.16 * (row.role != "reference")
        return f"--series: oklch({(52, 74, 63)[index % 3]}% {chroma} {index * 137.5 % 360})"

    def summary(self, table: SiteTable) -> str:
        """Describe a table's scenario: its summary if it is the registered one, and its noise."""
        scenario, settings = self.registry.scenarios.get(table.scenario), table.settings
        text = f"{scenario.summary}. " if scenario and scenario.settings == settings else ""
        if getattr(self.registry.datasets.get(table.dataset), "recorded", False):
            return f"{text}Simulated with GATE."
        if not table.noisy:
            return text or "No counting noise."
        noise = "Noisy: {counts:,} full-angle trues a slice, {background:.0%} background"
        return f"{text}{noise.format_map(settings)}{', attenuation' * settings['attenuation']}."

    def metrics(self, tables: Sequence[SiteTable], method: str = "") -> list[Metric]:
        """Return the metrics that tables have, for a method or any. Some may not be installed."""
        known = self.registry.metrics
        rows = (row for table in tables for row in table.ranking if method in ("", row.name))
        names = sorted({n for r in rows for n in r.metrics}, key=lambda n: known_first(n, known))
        return [known.get(name) or Metric(name, "", summary="Not installed") for name in names]


def linked(text: str) -> Markup:
    """Escape a citation, and link its arXiv numbers and DOIs."""

    def link(found: re.Match[str]) -> str:
        host = "doi.org" if found[1] == "doi" else "arxiv.org/abs"
        return f'<a href="https://{host}/{found[2]}">{found[0]}</a>'

    return Markup(re.sub(r"\b(arXiv|doi):([\w./()-]*\w)", link, escape(text)))


def site_files(site: Site) -> dict[str, bytes]:
    """Return the content of each file, by its path."""
    loader = FileSystemLoader(HERE / "templates")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters |= {f.__name__: f for f in (counted, marks, marks_key, linked, format_p)}
    templates.filters["estimate"] = format_estimate
    templates.globals |= {"site": site, "version": version("sinobench"), "GROUPS": GROUPS}
    templates.globals |= {"overview": overview, "plots": plots, "PROTOCOL": PROTOCOL_VERSION}

    texts = {
        "results.csv": export_text(site.tables, ".csv", site.registry.metrics),
        "results.json": downloads.results_json(site.tables),
        "studies.csv": downloads.studies_csv(site.tables),
        "headline.md": "\n".join(
            downloads.headline(site.headline(each), site.baseline, site.notes.headline_methods)
            for each in site.protocols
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
        forms = {suffix: export_text([table], suffix, site.registry.metrics) for suffix in SUFFIXES}
        for suffix, text in (forms | {".json": downloads.results_json([table])}).items():
            texts[table.stem + suffix] = texts[table.download + suffix] = text
    files = {path: text.encode() for path, text in texts.items()}
    files |= {f"static/{path.name}": path.read_bytes() for path in (HERE / "static").iterdir()}
    return files | {path: png for each in site.slices for path, png in each.files().items()}
