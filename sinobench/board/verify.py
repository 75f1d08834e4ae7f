"""Check every entry against the rules, then recompute some in full and a sample of the rest."""

import math
import random
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from pathlib import Path

from sinobench.board.entry import Entry, EntryFilter
from sinobench.board.findings import Findings
from sinobench.board.installed import Installed, Unavailable
from sinobench.board.rules import Stale, check_entry, check_table
from sinobench.board.standing import Evidence, read_evidence, write_receipt
from sinobench.contract.dataset import patient_of
from sinobench.errors import InputError
from sinobench.runs.runner import Progress

GAINS_SHARE = 1 / 3  # of the budget, for random seeds and fresh patients

Table = list[Entry]


class OutOfTime(Exception):
    """The budget is spent. What was finished is kept."""


@dataclass
class Budget:
    """The time allowed for recomputing a sample, measured by a `clock` in seconds."""

    minutes: float
    clock: Callable[[], float] = time.monotonic
    _start: float = field(default=math.inf, init=False)
    _deadline: float = field(default=math.inf, init=False)

    def until(self, share: float) -> suppress:
        """Return a context that `check` ends once this share of the whole budget is spent."""
        self._start = min(self._start, self.clock())
        self._deadline = self._start + share * 60 * self.minutes
        return suppress(OutOfTime)

    def check(self, *_: object) -> None:
        if self.clock() >= self._deadline:
            raise OutOfTime


@dataclass(frozen=True)
class VerifyOptions:
    """The entries named `in_full` get every patient, and the `budget` is for the others.

    The `seed` sets the sample's order, the random seeds and the fresh patients. An archived entry
    is left aside, unless it has `changed` since a revision: nothing could check it, so it fails.
    """

    in_full: Collection[str]
    budget: Budget
    seed: int
    receipts: Path | None = None
    device: str = "auto"
    changed: Collection[str] = ()


def verify_entries(
    board: Sequence[Entry],
    wanted: EntryFilter,
    installed: Installed,
    options: VerifyOptions,
    progress: Progress = lambda *_: None,
) -> Findings:
    """Verify the wanted entries of a board, which is in order of name, and leave a receipt."""
    findings, selected = Findings(), list(filter(wanted.selects, board))
    digests = {entry.name: entry.digest for entry in selected}
    stored = read_evidence(options.receipts)
    known = {name: stored.get(digest, Evidence()) for name, digest in digests.items()}
    ready = [e for e in selected if _meets_rules(e, board, installed, options, findings)]
    for entry in ready:
        if known[entry.name].stale:
            findings.evidence[entry.name].stale = ""
    full = _tables(entry for entry in ready if entry.name in options.in_full)
    others = (entry for entry in ready if entry.name not in options.in_full)
    sampled = _tables(others) if options.budget.minutes > 0 else []
    if not (full or sampled or findings.evidence):
        return findings

    from sinobench.board.recompute import Recomputation
    from sinobench.runs.environment import environment
    from sinobench.tomography.products import resolve_device

    device = resolve_device(options.device)
    rng, budget = random.Random(options.seed), options.budget
    work = Recomputation(installed, device, options.seed, findings, budget.check)
    baselines = [e for e in board if e.run.setup.role == "baseline" and not e.archived]

    def check_patients(steps: Sequence[tuple[Table, str]]) -> None:
        for done, (table, patient) in enumerate(steps):
            progress(done / len(steps), f"{table[0].table}, {patient}")
            work.check_patient(table, patient)

    def check_gains(tables: Sequence[Table]) -> None:
        for done, table in enumerate(tables):
            progress(done / len(tables), f"{table[0].table}, random seeds")
            own = (entry for entry in baselines if entry.table == table[0].table)
            work.check_gains(table, [entry for entry in own if entry.name not in findings.failed])

    try:
        check_patients([(table, patient) for table in full for patient in table[0].patients])
        check_gains(full)
        with budget.until(GAINS_SHARE):
            check_gains(gains_order(sampled, known, rng))
        with budget.until(1):
            check_patients(sample_order(sampled, known, rng))
    finally:  # keep the work even after an error or Ctrl-C
        if found := {digests[name]: evidence for name, evidence in findings.evidence.items()}:
            write_receipt(found, environment(device), options.receipts)
    return findings


def _meets_rules(
    entry: Entry,
    board: Sequence[Entry],
    installed: Installed,
    options: VerifyOptions,
    findings: Findings,
) -> bool:
    """Return whether an entry can be recomputed. If not, put the reason into `findings`."""
    if entry.archived:
        if entry.name in options.changed:
            findings.failed[entry.name] = (
                f"it is new or changed, but of protocol {entry.protocol}, which cannot be "
                "verified any more: restore it, or run it again and add it"
            )
        else:
            findings.archived[entry.name] = entry.protocol
        return False
    try:
        check_table(entry, board)
        check_entry(entry, installed)
    except InputError as error:
        findings.failed[entry.name] = str(error)
        if isinstance(error, Stale):
            findings.evidence[entry.name].stale = error.cause
        return False
    except Unavailable as error:
        findings.skipped[entry.name] = str(error)
        return False
    return True


def sample_order(
    tables: Sequence[Table], known: Mapping[str, Evidence], rng: random.Random
) -> list[tuple[Table, str]]:
    """Order the patients of all tables: earlier failures, then those never checked, then the rest.

    Within each class, tables take turns in a random order, the least checked first.
    """

    def priority(table: Table, patient: str) -> int:
        studies = [study for study in table[0].run.studies if patient_of(study) == patient]
        found = {known[entry.name].studies.get(study) for entry in table for study in studies}
        return 0 if False in found else 1 if None in found else 2

    shuffled = rng.sample(list(tables), len(tables))
    queues = []
    for table in sorted(shuffled, key=lambda t: min(len(known[e.name].studies) for e in t)):
        patients = rng.sample(table[0].patients, len(table[0].patients))
        queue = [(priority(table, patient), table, patient) for patient in patients]
        queues.append(sorted(queue, key=lambda step: step[0]))
    steps = [step for turn in zip_longest(*queues) for step in turn if step]
    return [(table, patient) for _, table, patient in sorted(steps, key=lambda step: step[0])]


def gains_order(
    tables: Sequence[Table], known: Mapping[str, Evidence], rng: random.Random
) -> list[Table]:
    """Shuffle the entries, putting first those whose gain has yet to pass its tests.

    Each is checked on its own, so that a short budget finishes some.
    """

    def passed(entry: Entry) -> bool:
        found = known[entry.name]
        on_fresh = found.fresh_passed and (found.fresh > 0 or not found.needs_fresh)
        return found.seeds > 0 and found.seeds_passed and on_fresh

    entries = [entry for table in tables for entry in table]
    return [[entry] for entry in sorted(rng.sample(entries, len(entries)), key=passed)]


def _tables(entries: Iterable[Entry]) -> list[Table]:
    return [list(table) for _, table in groupby(entries, lambda entry: entry.table)]
