"""`sinobench leaderboard`."""

import secrets
from collections.abc import Collection
from math import inf
from pathlib import Path
from time import monotonic
from typing import Annotated

from typer import Exit, Option, Typer

from sinobench.cli import options
from sinobench.errors import InputError, MethodError, one_of
from sinobench.plugin.registry import Registry
from sinobench.report.terminal import output, plain, progress_bar, say
from sinobench.runs.plan import Plan
from sinobench.runs.records import Run
from sinobench.runs.store import Store
from sinobench.runs.task import Failure

app = Typer(no_args_is_help=True, help="Enter results, verify them and build the site.")

BOARD, RESULTS = Path("leaderboard"), Path("results")
OnlyMethods = Annotated[
    list[str] | None, Option("--method", "-m", metavar="NAME", help="Only this method. Repeatable.")
]
OnlyScenarios = Annotated[
    list[str] | None,
    Option("--scenario", "-s", metavar="NAME", help="Only this scenario. Repeatable."),
]
OnlyData = Annotated[
    list[str] | None,
    Option(metavar="NAME|PATH", help="Only this data set, or the scans at this path. Repeatable."),
]
Board = Annotated[Path, Option(metavar="DIR", help="The folder of entries.")]
Receipts = Annotated[
    Path | None, Option(metavar="DIR", help="The receipts of verify; by default, your own.")
]


@app.command()
def add(
    method: OnlyMethods = None,
    scenario: OnlyScenarios = None,
    data: OnlyData = None,
    description: Annotated[str, Option(metavar="TEXT", help="What --data PATH holds.")] = "",
    credit: Annotated[str, Option(metavar="TEXT", help="Their source and licence.")] = "",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Also replace entries whose scores are the same.")
    ] = False,
    results: Annotated[Path, Option("--from", metavar="DIR", help="The stored results.")] = RESULTS,
    board: Board = BOARD,
    plugin: options.Plugins = None,
) -> None:
    """Enter finished runs, with their baselines. Partial, stale and altered ones are refused."""
    from sinobench.board.add import AddOptions, add_runs
    from sinobench.board.entry import EntryFilter
    from sinobench.board.installed import Installed

    installed = Installed(Registry(plugin), data or ())
    wanted = EntryFilter(method or (), scenario or (), installed.given)
    runs = list(Store(results).runs())
    report = add_runs(runs, board, wanted, installed, AddOptions(description, credit, overwrite))
    if not (report.added or report.kept or report.refused):
        raise InputError(f"{results} holds no such run; make one with `sinobench run`")
    for entry in report.added:
        output.print(plain(f"{board / entry.name}.json"), soft_wrap=True)
    say(f"{len(report.added)} entered, {len(report.kept)} already on the board.")
    for package in sorted({entry.package for entry in report.added} - {""}):
        say(
            f"{package} stays self-reported until it is an installable package "
            f"with a line in {board / 'requirements.txt'}."
        )
    options.exit_on([InputError(f"{name}: {why}") for name, why in report.refused.items()])


@app.command()
def fill(
    method: OnlyMethods = None,
    scenario: OnlyScenarios = None,
    data: OnlyData = None,
    scans: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Scans for the tables named after their folder. Repeatable."),
    ] = None,
    minutes: Annotated[
        float | None,
        Option(min=0, metavar="MINUTES", help="Begin no study later. 0 only lists the missing."),
    ] = None,
    board: Board = BOARD,
    out: options.Results = RESULTS / "fill",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    plugin: options.Plugins = None,
) -> None:
    """Score and enter the runs in fill.toml that the board lacks. Repeat it to resume."""
    from sinobench.board.entry import EntryFilter
    from sinobench.board.fill import fill_board, hole_lines
    from sinobench.board.fill_file import read_wanted, select_tables
    from sinobench.board.installed import Installed
    from sinobench.runs.runner import execute

    deadline = monotonic() + 60 * (inf if minutes is None else minutes)
    registry = Registry(plugin)
    listed = read_wanted(board, registry)
    paths = [*(scans or ()), *(name for name in data or () if name not in {t.data for t in listed})]
    installed = Installed(registry, paths)
    for name in installed.given:
        one_of("data set", name, dict.fromkeys(table.data for table in listed))
    only = [registry.dataset(name).name if name in paths else name for name in data or ()]
    tables = select_tables(listed, EntryFilter(method or (), scenario or (), only))

    def score(plan: Plan, specs: Collection[str]) -> tuple[list[Run], list[Failure]]:
        name = plan.scenarios[0].name
        with progress_bar(f"{plan.data.name}/{name}", 1) as bar:
            how = Store(out), device, bar.update, workers, scheduler
            return execute(plan, *how, {(name, s) for s in specs}, lambda: monotonic() >= deadline)

    with options.scoring():
        holes = list(hole_lines(fill_board(tables, board, installed, score)))
    for line in holes:
        output.print(plain(line), soft_wrap=True)
    if holes:
        raise Exit(1)


@app.command()
def verify(
    method: OnlyMethods = None,
    scenario: OnlyScenarios = None,
    data: OnlyData = None,
    since: Annotated[
        str | None, Option(metavar="REV", help="Recompute in full what differs from this commit.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Recompute every entry in full.")] = False,
    minutes: Annotated[
        float, Option(min=0, metavar="MINUTES", help="The time for a sample of the others.")
    ] = 2,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="Repeats a verification; random by default.")
    ] = None,
    board: Board = BOARD,
    receipts: Receipts = None,
    device: options.Device = "auto",
    plugin: options.Plugins = None,
) -> None:
    """Check entries against the protocol and the data, and recompute their scores."""
    from sinobench.board.changes import changed_since
    from sinobench.board.entry import EntryFilter, read_board
    from sinobench.board.findings import print_findings
    from sinobench.board.installed import Installed
    from sinobench.board.standing import read_standings
    from sinobench.board.verify import Budget, VerifyOptions, verify_entries

    installed = Installed(Registry(plugin), data or ())
    wanted = EntryFilter(method or (), scenario or (), installed.given)
    entries = read_board(board)
    if not (selected := list(filter(wanted.selects, entries))):
        raise InputError(f"{board} holds no such entry")
    changed = changed_since(since, board, entries) if since else set()
    in_full = {entry.name for entry in entries} if everything else changed
    seed = secrets.randbits(64) if seed is None else seed  # too many for a method to guess
    how = VerifyOptions(in_full, Budget(minutes), seed, receipts, device, changed)
    say(f"Verifying {len(selected)} entries, with --seed {seed}.")
    with progress_bar("Recomputing", 1) as bar:
        findings = verify_entries(entries, wanted, installed, how, bar.update)
    print_findings(findings, read_standings(selected, receipts))
    options.exit_on([MethodError(f"{name}: {why}") for name, why in findings.failed.items()])


@app.command()
def build(
    site: Annotated[Path, Option(metavar="DIR", help="Where to write the site.")],
    results: Annotated[
        Path | None, Option("--from", metavar="RESULTS", help="Your own runs, and not the board.")
    ] = None,
    board: Board = BOARD,
    receipts: Receipts = None,
    viewer: Annotated[bool, Option(help="Run the methods on a few slices, to show them.")] = True,
    data: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Data whose images go into the site's viewer.")
    ] = None,
    scenario: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE.toml", help="A scenario for the viewer, or all. Repeatable."),
    ] = None,
    patient: Annotated[
        list[str] | None, Option(metavar="ID", help="A patient for the viewer. Repeatable.")
    ] = None,
    index: Annotated[
        list[int] | None,
        Option("--slice", metavar="N", help="A slice to view, from 0 at the feet. Repeatable."),
    ] = None,
    device: options.Device = "auto",
    plugin: options.Plugins = None,
) -> None:
    """Write the leaderboard, or your own results, as a site that works from disk."""
    from sinobench.api.leaderboard import ViewerRequest, build_site
    from sinobench.board.site.notes import Notes, read_notes
    from sinobench.board.site.tables import board_rows, stored_rows

    registry = Registry(plugin)
    rows = stored_rows(results, registry) if results else board_rows(board, receipts)
    notes = Notes() if results else read_notes(board)
    asked = ViewerRequest(data, scenario or (), patient or (), index or (), device)
    built = build_site(site, rows, registry, notes, asked if viewer else None)
    say(f"Wrote {site / 'index.html'}")
    if not all(each.generated for each in built.slices):
        say("The site holds patient images.", "yellow")
