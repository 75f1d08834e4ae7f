"""Bring a board's tables up to date: score what they lack, and enter the results."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sinobench.board.add import checked_entry, is_up_to_date, with_description
from sinobench.board.entry import Entry, current_subfolder, read_board, table_sampling, write_entry
from sinobench.board.fill_file import WantedTable
from sinobench.board.installed import Installed, Unavailable
from sinobench.board.rules import staleness
from sinobench.errors import InputError
from sinobench.report.terminal import say
from sinobench.runs.plan import Plan, with_baselines_and_references
from sinobench.runs.records import Run
from sinobench.runs.task import Failure

Score = Callable[[Plan, Collection[str]], tuple[list[Run], list[Failure]]]
"""Scores some methods of a plan, by their specs, as `runner.execute` does."""


@dataclass
class Filled:
    """What filling did to one table. Methods are named by their specs.

    Attributes:
        holes: Why each method that has no current score lacks one.
        retired: How many entries of earlier protocols were deleted.
    """

    current: list[str] = field(default_factory=list)
    entered: list[str] = field(default_factory=list)
    holes: dict[str, str] = field(default_factory=dict)
    errors: list[Failure] = field(default_factory=list)
    retired: int = 0


def fill_board(
    tables: Iterable[WantedTable], folder: Path, installed: Installed, score: Score
) -> dict[str, Filled]:
    """Fill tables in order, print a summary of each, and return what was done by table name."""
    board, outcomes = read_board(folder), {}
    for table in tables:
        filled = outcomes[table.name] = _fill_table(table, board, folder, installed, score)
        for error in filled.errors:
            say(f"Error: {error}", "red")
        counts = {
            "entered": len(filled.entered),
            "current": len(filled.current),
            "without a score": len(filled.holes),
            "of an earlier protocol deleted": filled.retired,
        }
        say(f"{table.name}: " + ", ".join(f"{n} {what}" for what, n in counts.items() if n))
    return outcomes


def hole_lines(outcomes: Mapping[str, Filled]) -> Iterator[str]:
    """Yield a line for each table and each reason why methods lack a score in it."""
    for table, filled in outcomes.items():
        for cause in dict.fromkeys(filled.holes.values()):
            specs = (spec for spec, why in filled.holes.items() if why == cause)
            yield f"{table} lacks {', '.join(specs)}: {cause}"


def _fill_table(
    table: WantedTable, board: list[Entry], folder: Path, installed: Installed, score: Score
) -> Filled:
    """Enter every method of a table that has no current entry on the `board` in `folder`.

    An entry stays until its successor is complete, so an interruption loses nothing.
    """
    registry, filled = installed.registry, Filled()
    names = table.data, table.scenario
    own = [e for e in board if (e.run.setup.dataset, e.run.setup.scenario) == names]
    earlier = {entry.run.setup.method: entry for entry in own if not entry.archived}
    choices = with_baselines_and_references(registry.methods_named(table.methods), registry)
    local = table.data in installed.local or any(entry.local_data for entry in earlier.values())
    try:
        installed.data_named(table.data, local)
    except Unavailable as error:
        by_path = local or table.data not in registry.datasets
        cause = f"give the folder of {table.data} as --scans PATH" if by_path else str(error)
        for spec in (choice.spec for choice in choices):
            if spec in earlier and not staleness(earlier[spec], installed):
                filled.current.append(spec)
            elif spec in table.methods:
                filled.holes[spec] = cause
        return filled

    data = installed.given[table.data] if local else registry.datasets[table.data]
    scenario, subfolder = registry.scenarios[table.scenario], current_subfolder(board)
    plan = Plan(registry, choices, [scenario], data, sampling=table.sampling)
    specs = [choice.spec for choice in choices if plan.applies(choice, scenario)]

    def entry_of(run: Run) -> Entry:
        entry = Entry(run, installed.package(run.setup.identity["name"]), local, subfolder)
        return with_description(entry, board, table.about) if local else entry

    kept = _current_entries(
        plan, [earlier[s] for s in specs if s in earlier], entry_of, installed, score
    )
    filled.current = [entry.run.setup.method for entry in kept.values()]
    runs, filled.errors = score(plan, [spec for spec in specs if spec not in filled.current])
    for run in runs:  # the baselines come first, as the others must match them
        spec = run.setup.method
        if not run.complete:
            done = f"{len(run.results)} of {len(run.studies)} studies scored"
            filled.holes[spec] = next(iter(run.failures.values()), done)
            continue
        try:
            entry = checked_entry(entry_of(run), kept, installed, table.about)
        except (InputError, Unavailable) as refusal:
            filled.holes[spec] = str(refusal)
            continue
        write_entry(entry, folder)
        kept[entry.name] = entry
        filled.entered.append(spec)
    for run in (entry.run for entry in kept.values() if entry.run.unsupported):
        filled.holes[run.setup.method] = f"unsupported: {run.unsupported}"
    successors = {*earlier, *filled.entered} - filled.holes.keys()
    filled.retired = _retire([entry for entry in own if entry.archived], successors, folder)
    return filled


def _current_entries(
    plan: Plan,
    entries: list[Entry],
    entry_of: Callable[[Run], Entry],
    installed: Installed,
    score: Score,
) -> dict[str, Entry]:
    """Return, by name, those of a table's entries that the plan would not change.

    An edit to code often moves no score. So where only code has changed, one patient is scored
    again, and the entry stays if that patient's scores agree.
    """
    current, edited = {}, {}
    for entry in entries:
        setup = entry.run.setup
        with suppress(InputError):  # such as missing weights, which scoring reports
            new = entry_of(plan.run_of(plan.choice(setup.method), plan.scenarios[0]))
            if (
                (entry.local_data, table_sampling(entry.run))
                == (new.local_data, table_sampling(new.run))
                and setup.sampling.lesion_response >= plan.sampling.lesion_response
                and is_up_to_date(entry, new, installed)
            ):
                if setup.identity == new.run.setup.identity:
                    current[entry.name] = entry
                else:
                    edited[setup.method] = entry
    for run in score(replace(plan, patients=1), edited)[0]:
        entry = edited[run.setup.method]
        if run.complete and is_up_to_date(entry, entry_of(run), installed):
            current[entry.name] = entry
    return current


def _retire(archived: list[Entry], successors: set[str], folder: Path) -> int:
    """Delete a table of earlier protocols if each of its entries has a successor. Count them."""
    if any(entry.run.setup.method not in successors for entry in archived):
        return 0
    for entry in sorted(archived, key=lambda entry: entry.run.setup.role == "baseline"):
        for suffix in ".json", ".csv":
            (folder / f"{entry.name}{suffix}").unlink()
        for parent in Path(entry.name).parents[:-1]:
            with suppress(OSError):  # a folder that holds anything stays
                (folder / parent).rmdir()
    return len(archived)
