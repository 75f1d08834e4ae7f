"""Turn finished runs into entries."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from sinobench.board.agreement import disagreement
from sinobench.board.entry import Entry, EntryFilter, current_subfolder, read_board, write_entry
from sinobench.board.installed import Installed, Unavailable
from sinobench.board.rules import Stale, check_entry, check_table
from sinobench.errors import InputError
from sinobench.runs.records import Run


@dataclass(frozen=True)
class AddOptions:
    """The `description` and `credit` of data given by path default to those on the board."""

    description: str = ""
    credit: str = ""
    overwrite: bool = False  # also replace entries that already have the same scores


@dataclass
class AddReport:
    """The entries that were written or already there, and the reason for each refusal."""

    added: list[Entry] = field(default_factory=list)
    kept: list[Entry] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)


def add_runs(
    runs: list[Run], folder: Path, wanted: EntryFilter, installed: Installed, options: AddOptions
) -> AddReport:
    """Enter the wanted runs, with the baselines and references of their tables.

    Of several runs of one method in one table, the latest that meets the rules is entered, and
    one with lesion response goes before one without.
    """
    if len(installed.local) > 1 and (options.description or options.credit):
        raise InputError("--description and --credit describe one data set: give one --data PATH")
    board = {entry.name: entry for entry in read_board(folder)}
    report = AddReport()
    subfolder = current_subfolder(board.values())
    for name, candidates in _candidates(runs, wanted, installed, subfolder).items():
        causes = []
        candidates.sort(key=lambda e: (e.archived, not e.run.setup.sampling.lesion_response))
        for candidate in candidates:
            try:
                entry = checked_entry(candidate, board, installed, options)
            except (InputError, Unavailable) as cause:
                causes.append(str(cause))
                continue
            earlier = None if options.overwrite else board.get(name)
            if earlier and is_up_to_date(earlier, entry, installed):
                report.kept.append(earlier)
            else:
                write_entry(entry, folder)
                board[name] = entry
                report.added.append(entry)
            break
        else:
            report.refused[name] = causes[0]
    return report


def _candidates(
    runs: list[Run], wanted: EntryFilter, installed: Installed, subfolder: str
) -> dict[str, list[Entry]]:
    """Group runs by entry name, latest first. Baselines lead, as the rest must match them."""
    package, local = cache(installed.package), installed.local
    entries = [
        Entry(run, package(run.setup.identity["name"]), run.setup.dataset in local, subfolder)
        for run in reversed(runs)
    ]
    tables = {entry.table for entry in entries if wanted.selects(entry)}
    named = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.run.setup.role != "baseline"):
        if wanted.selects(entry) or (entry.run.setup.role != "method" and entry.table in tables):
            named[entry.name].append(entry)
    return named


def checked_entry(
    entry: Entry, board: dict[str, Entry], installed: Installed, options: AddOptions
) -> Entry:
    """Return an entry as it goes on the board, or raise the reason to refuse it."""
    check_entry(entry, installed)
    if entry.run.setup.identity["source"] != installed.choice(entry).hashes["source"]:
        raise Stale("the method's source has changed since, so run it again")
    check_table(entry, board.values())
    if (earlier := board.get(entry.name)) and earlier.package != entry.package:
        raise InputError(f"the board has a method of that name from {earlier.package}")
    return with_description(entry, board.values(), options) if entry.local_data else entry


def with_description(entry: Entry, board: Iterable[Entry], options: AddOptions) -> Entry:
    """Add the description and the credit to an entry whose data were given by path."""
    setup = entry.run.setup
    same = (other for other in board if other.local_data and other.run.studies == entry.run.studies)
    known = next((other.run.setup.about for other in same), {})
    words = {
        "data_summary": options.description or known.get("data_summary", ""),
        "data_citation": options.credit or known.get("data_citation", ""),
    }
    if not all(words.values()):
        raise InputError(f"say what {setup.dataset} is with --description and --credit")
    return replace(entry, run=replace(entry.run, setup=replace(setup, about=setup.about | words)))


def is_up_to_date(earlier: Entry, entry: Entry, installed: Installed) -> bool:
    """Return whether the earlier entry is valid and has all the new one's scores."""
    old, new = earlier.run, entry.run
    try:
        check_entry(earlier, installed)
    except InputError:
        return False
    metrics = installed.registry.metrics
    return old.setup.about == new.setup.about and not any(
        disagreement(old.results[s], result, new.setup, {m: metrics[m] for m in result.metrics})
        for s, result in new.results.items()
    )
