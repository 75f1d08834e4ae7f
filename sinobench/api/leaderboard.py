"""Build the leaderboard's site, running the methods on the slices that its viewer shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from sinobench.board.installed import Installed
from sinobench.board.rules import staleness
from sinobench.board.site.folder import write_site
from sinobench.board.site.notes import Notes, ViewerDefaults
from sinobench.board.site.pages import Site, site_files
from sinobench.board.site.pictures import ViewerSlice
from sinobench.board.site.tables import SiteRow, SiteTable, tabulate
from sinobench.contract.dataset import Dataset
from sinobench.errors import InputError
from sinobench.plugin.choice import Choice
from sinobench.plugin.registry import Registry
from sinobench.report.terminal import progress_bar, say
from sinobench.runs.scoring import load_subject
from sinobench.runs.slice_view import find_study, view_slice
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.products import resolve_device

SCENARIOS = 3  # the viewer shows this many in 2D, and as many with timing or in 3D
PATIENTS = 2


@dataclass(frozen=True)
class ViewerRequest:
    """What the viewer is to show. Without `data`, it shows the first generated data set."""

    data: str | None = None
    scenarios: Sequence[str] = ()
    patients: Sequence[str] = ()
    slices: Sequence[int] = ()
    device: str = "auto"


def build_site(
    folder: Path, rows: list[SiteRow], registry: Registry, notes: Notes, asked: ViewerRequest | None
) -> Site:
    """Write the site. With no request it has no viewer, and no method is run."""
    installed = Installed(registry)
    tables = tabulate((_as_installed(row, installed) for row in rows), registry, notes.data)
    slices = _viewer_slices(tables, registry, asked, notes.viewer) if asked else []
    site = Site(tables, registry, notes, slices)
    write_site(folder, site_files(site))
    return site


def _as_installed(row: SiteRow, installed: Installed) -> SiteRow:
    """Add a stored run's package, or an entry's staleness if this machine can tell it."""
    if row.standing is None:
        name = row.run.setup.identity["name"]
        known = name in installed.registry.methods or row.role == "reference"
        package = installed.package(name) if known else "Not installed"
        return replace(row, entry=replace(row.entry, package=package))
    cause = staleness(row.entry, installed)
    return row if cause is None else replace(row, standing=replace(row.standing, stale=cause))


def _viewer_slices(
    tables: list[SiteTable], registry: Registry, asked: ViewerRequest, default: ViewerDefaults
) -> list[ViewerSlice]:
    """Reconstruct each chosen scenario, study and slice with every ranked method.

    A table of an earlier protocol cannot be simulated again. If there is no current table, its
    methods are run under the current protocol, and the pictures are marked so.
    """
    tables = [table for table in tables if table.ranking]
    if (data := _dataset(tables, registry, asked)) is None:
        return []
    tables = [table for table in tables if table.dataset == data.name]
    left_out: set[str] = set()
    jobs = [
        (table, scenario, study)
        for table, scenario in _scenarios(tables, registry, asked, default)
        for study in _studies(table, data, asked, default)
    ]
    shown = []
    indices: Sequence[int | None] = asked.slices or (None,)  # None is the typical slice
    method_of = cache(lambda row: _method_of(row, registry, left_out))  # weights load once
    device = resolve_device(asked.device)
    with progress_bar("Drawing", len(jobs)) as bar:
        for done, (table, scenario, study) in enumerate(jobs):
            bar.update(done, f"{scenario.name}, {study}")
            methods = [m for r in table.ranking if r.role != "reference" and (m := method_of(r))]
            sampling = table.run.setup.sampling
            slices = None if asked.slices else sampling.slices
            subject = load_subject(data, study, scenario, slices, device)
            for index in dict.fromkeys(indices):
                view = view_slice(subject, scenario, methods, index, sampling.seed)
                left_out.update(map(str, view.failures))
                if view.answers:
                    shown.append(ViewerSlice.of(view, table, data.synthetic))
    for cause in sorted(left_out):
        say(f"Not in the viewer: {cause}", "yellow")
    return shown


def _dataset(tables: list[SiteTable], registry: Registry, asked: ViewerRequest) -> Dataset | None:
    if asked.data is not None:
        data = registry.dataset(asked.data)
        if not any(table.dataset == data.name for table in tables):
            raise InputError(f"there are no scores on {data.name} for the viewer to show")
        return data
    known = (registry.datasets.get(table.dataset) for table in tables)
    generated = next((data for data in known if data and data.synthetic), None)
    if generated is None and (asked.scenarios or asked.patients or asked.slices):
        raise InputError("give --data NAME|PATH too: the site will then hold that data's images")
    return generated


def _scenarios(
    tables: list[SiteTable], registry: Registry, asked: ViewerRequest, default: ViewerDefaults
) -> list[tuple[SiteTable, Scenario]]:
    """Return each scenario to show, with its first table."""
    found = {}
    for scenario in registry.scenarios_named(asked.scenarios or ["all"]):
        settings = scenario.settings
        same = (t for t in tables if not t.current or t.settings == settings)
        if table := next((t for t in same if t.scenario == scenario.name), None):
            found[scenario.name] = table, scenario
        elif asked.scenarios and "all" not in asked.scenarios:
            raise InputError(f"there are no scores in {scenario.name} on {tables[0].dataset}")
    if not found and asked.data and not asked.scenarios:
        raise InputError(f"give the file of {tables[0].scenario} with --scenario, or its --plugin")
    if asked.scenarios:
        return list(found.values())
    found = {name: pair for name, pair in found.items() if pair[0].current} or found
    flat = [pair for pair in found.values() if not pair[1].binned()]
    binned = [pair for pair in found.values() if pair[1].binned()]
    usual = [found[name] for name in default.scenarios if name in found]
    return usual or flat[:SCENARIOS] + binned[:SCENARIOS]


def _studies(
    table: SiteTable, data: Dataset, asked: ViewerRequest, default: ViewerDefaults
) -> Iterator[str]:
    scored = table.run.studies if table.current else {}
    listed = list(scored or data.studies(table.run.split))
    named = [find_study(data, name, table.run.split) for name in asked.patients]
    usual = [study for study in default.patients if study in listed]
    count = 1 if "length_mm" in table.settings else None  # 3D takes long
    for study in dict.fromkeys(named or (usual or listed[:PATIENTS])[:count]):
        if study not in scored or scored[study] == data.fingerprint(study):
            yield study
        elif asked.data or named:
            raise InputError(f"{study} of {data.name} has changed since it was scored")


def _method_of(row: SiteRow, registry: Registry, left_out: set[str]) -> Choice | None:
    """Return a row's method, or add to `left_out` why it is gone or has changed."""
    setup = row.run.setup
    try:
        choice = registry.method(setup.method)
        now = {"version": str(choice.method.version), **choice.hashes}
    except InputError, OSError:
        left_out.add(f"{setup.method} is not installed")
        return None
    if row.entry.archived:
        return choice
    if row.standing:
        del now["source"]  # on a board, verification shows whether an edit matters
    if any(setup.identity[name] != value for name, value in now.items()):
        left_out.add(f"{setup.method} has changed since it was scored")
        return None
    return choice
