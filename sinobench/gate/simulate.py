"""Simulating studies into a folder, in this process or on workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch

from sinobench.acquisition.recorded import store_binned
from sinobench.contract.dataset import Dataset
from sinobench.errors import InputError
from sinobench.gate.part import Part, PartEvents
from sinobench.gate.study import StudySimulation, start_study
from sinobench.gate.transport import prepare_gate
from sinobench.io.gate_folder import ACTIVITY, COUNTS, EVENTS, RECORD, Record
from sinobench.runs.cluster import connected
from sinobench.runs.runner import Progress, check_workers
from sinobench.runs.scoring import load_subject
from sinobench.scanners.scenario import Scenario

Simulate = Callable[[list[Part]], Iterator[tuple[int, PartEvents]]]
"""Yields each part's index and events, in any order."""


@dataclass(frozen=True)
class GateJob:
    """The studies to simulate, and how. Each gets a folder in `out`.

    Attributes:
        scenario: A 3D scenario with detectors.
        split: The one that the studies belong to.
        coincidences: The least that each study records.
        activity_mbq: The activity in the scanner. Without it there are no randoms.
        binned: Whether to store the counts binned too.
    """

    data: Dataset
    studies: Sequence[str]
    split: str
    scenario: Scenario
    out: Path
    coincidences: int
    seed: int = 0
    activity_mbq: float | None = None
    binned: bool = False

    def run(
        self,
        progress: Progress = lambda *_: None,
        workers: int | None = None,
        scheduler: str | None = None,
    ) -> Iterator[Record | InputError]:
        """Yield each study's record once it is finished, or why it cannot be loaded."""
        check_workers(workers, scheduler)
        stored = {study: self._stored(study) for study in self.studies}
        finished = {s: each for s, each in stored.items() if each and self._is_finished(each)}
        yield from map(self._with_counts, finished.values())
        due = [study for study in stored if study not in finished]
        if due and scheduler is None:
            prepare_gate()
        found = dict.fromkeys(due, 0)

        def report(study: str, added: int) -> None:
            found[study] += added
            done = sum(min(1, count / self.coincidences) for count in found.values()) / len(found)
            progress(done, f"{study}: {found[study]:,} coincidences")

        with ExitStack() as stack:
            simulate: Simulate = _in_this_process
            if due and (workers or scheduler):
                client = stack.enter_context(connected(scheduler, [{}] * (workers or 0), 1))
                simulate, workers = partial(_on_workers, client), max(1, len(client.nthreads()))
            for first in range(0, len(due), workers or 1):
                batch = []
                for study in due[first : first + (workers or 1)]:
                    try:
                        simulation = self._open(study)
                        report(study, simulation.found())
                        batch.append(simulation)
                    except InputError as error:
                        found[study] = self.coincidences
                        yield error
                _simulate_pending(batch, simulate, report)
                yield from (self._with_counts(simulation.finish()) for simulation in batch)

    def folder(self, study: str) -> Path:
        return self.out / quote(study, safe="").replace(".", "%2E")

    def _record(self, study: str, units: str | None) -> Record:
        source = study, self.split, self.data.name, str(self.data.fingerprint(study)), units
        return Record(*source, self.scenario, self.seed, self.activity_mbq)

    def _stored(self, study: str) -> Record | None:
        """Read a study's record, if any. Refuse a folder that holds anything else."""
        folder = self.folder(study)
        if not (folder / RECORD).exists():
            if any(folder.glob("[!.]*")):
                raise InputError(f"{folder} holds other files; give another --out")
            return None
        stored = Record.read(folder)
        wanted = self._record(study, stored.units)
        same = {
            "study": (stored.study, stored.fingerprint) == (study, wanted.fingerprint),
            "scenario": stored.scenario.hash == self.scenario.hash,
            "seed": stored.seed == self.seed,
            "activity": stored.activity_mbq == self.activity_mbq,
        }
        if differing := [name for name, equal in same.items() if not equal]:
            raise InputError(f"{folder} was begun with another {differing[0]}; give another --out")
        return stored

    def _is_finished(self, record: Record) -> bool:
        if not (record.totals and record.totals["coincidences"] >= self.coincidences):
            return False
        return any((self.folder(record.study) / name).exists() for name in (EVENTS, COUNTS))

    def _with_counts(self, record: Record) -> Record:
        folder = self.folder(record.study)
        if self.binned and not (folder / COUNTS).exists():
            store_binned(folder / EVENTS, folder / COUNTS, record.scenario)
        return record

    def _open(self, study: str) -> StudySimulation:
        folder = self.folder(study)
        if not (folder / ACTIVITY).exists():
            subject = load_subject(self.data, study, self.scenario, None, torch.device("cpu"))
            start_study(folder, self._record(study, subject.volume.units), subject)
        return StudySimulation.open(folder, self.coincidences)


def _simulate_pending(
    batch: list[StudySimulation], simulate: Simulate, report: Callable[[str, int], None]
) -> None:
    """Simulate and save parts until each study has enough. Report each part's coincidences."""
    while parts := [(each, *item) for each in batch for item in each.pending().items()]:
        for index, events in simulate([part for _, _, part in parts]):
            simulation, number, _ = parts[index]
            simulation.save(number, events)
            report(simulation.record.study, len(events))


def _in_this_process(parts: list[Part]) -> Iterator[tuple[int, PartEvents]]:
    return enumerate(map(Part.simulate, parts))


def _on_workers(client: Any, parts: list[Part]) -> Iterator[tuple[int, PartEvents]]:
    from distributed import as_completed

    indices = {client.submit(Part.simulate, part, pure=False): i for i, part in enumerate(parts)}
    for future in as_completed(list(indices), loop=client.loop):
        yield indices.pop(future), future.result()
