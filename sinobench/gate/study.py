"""One study's simulation in its folder: which parts it needs, and joining them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, inf, sqrt
from pathlib import Path

import numpy as np
import uproot

from sinobench.acquisition.noise import seed_from
from sinobench.acquisition.simulation import Simulation
from sinobench.acquisition.subject import Subject
from sinobench.errors import InputError, naming
from sinobench.files import replacing
from sinobench.gate.detectors import detectors_of
from sinobench.gate.part import Part, PartEvents
from sinobench.gate.patient import Patient
from sinobench.gate.readout import Columns
from sinobench.io.gate_folder import ACTIVITY, ATTENUATION, COUNTS, EVENTS, FORMAT, LESIONS, Record
from sinobench.io.grid import bed_grid
from sinobench.io.images.nifti import read_nifti, write_nifti

PILOT_DECAYS = 1_000_000  # or 100 for each coincidence wanted, if that is fewer
PART_PAIRS = 2_500_000  # the most that one part tracks: about half a minute
MAX_PART_DECAYS = 20_000_000
LOST_SCATTER = 0.02  # the largest share that skipping badly aimed pairs may lose
LEAST_LIMIT_DEGREES = 15.0  # a true may come in through a detector's side
HOPELESS_DECAYS = 10_000_000  # give up if this many give no coincidence


@dataclass(frozen=True, eq=False)
class StudySimulation:
    """A study whose parts are stored in `folder` until they hold `coincidences` or more."""

    folder: Path
    record: Record
    patient: Patient
    coincidences: int

    @classmethod
    def open(cls, folder: Path, coincidences: int) -> StudySimulation:
        """Read a folder that `start_study` made."""
        record = Record.read(folder)
        with naming(folder):
            activity = read_nifti(folder / ACTIVITY, "ct")  # as "pet", 0s and 1s would be refused
            per_mm = read_nifti(folder / ATTENUATION, "ct").values / 10
        detectors = detectors_of(record.scenario)
        patient = Patient.between(detectors, activity.values, per_mm, activity.grid.affine)
        return cls(folder, record, patient, coincidences)

    def pending(self) -> dict[int, Part]:
        """Return the parts that can be simulated now, by number. If none, there are enough.

        Parts come in rounds, each planned from the rounds before it. The events are therefore the
        same however often the command was stopped, and with any number of workers.
        """
        return self._replay()[1]

    def save(self, number: int, events: PartEvents) -> None:
        arrays = {"format": FORMAT, **vars(events)}
        for tree in ("prompts", "delayed"):
            arrays |= {f"{tree}/{name}": values for name, values in arrays.pop(tree).items()}
        with replacing(self._part_file(number)) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def found(self) -> int:
        """Count the coincidences that are stored."""
        return sum(len(_read_part(path)) for path in self.folder.glob("parts/[0-9]*.npz"))

    def finish(self) -> Record:
        """Join the parts into one ROOT file, and record their totals."""
        parts = self._replay()[0]
        trees = {"Coincidences": _joined([part.prompts for part in parts])}
        if self.record.activity_mbq:
            trees["Delayed"] = _joined([part.delayed for part in parts])
        (self.folder / COUNTS).unlink(missing_ok=True)  # it was binned from fewer events
        with replacing(self.folder / EVENTS) as temporary, uproot.recreate(temporary) as file:
            for name, columns in trees.items():
                file.mktree(name, {key: v.dtype for key, v in columns.items()}).extend(columns)
        totals = {
            "coincidences": sum(map(len, parts)),
            "scattered": int(trees["Coincidences"]["Scattered"].sum()),
            "randoms": int(trees["Coincidences"]["Random"].sum()),
            "decays": sum(part.decays for part in parts),
            "cpu_seconds": round(sum(part.cpu_seconds for part in parts), 1),
            "gate": parts[-1].gate,
        }
        record = replace(self.record, totals=totals)
        record.write(self.folder)
        return record

    def _replay(self) -> tuple[list[PartEvents], dict[int, Part]]:
        """Return the parts of the finished rounds, and those that the next one lacks."""
        done: list[PartEvents] = []
        while sum(map(len, done)) < self.coincidences:
            planned = dict(enumerate(self._next_round(done), start=len(done)))
            if missing := {n: p for n, p in planned.items() if not self._part_file(n).exists()}:
                return done, missing
            done += [_read_part(self._part_file(number)) for number in planned]
        return done, {}

    def _next_round(self, done: Sequence[PartEvents]) -> list[Part]:
        record, found, decays = self.record, sum(map(len, done)), sum(p.decays for p in done)
        if not found and decays >= HOPELESS_DECAYS:
            raise InputError(f"{record.study}: {decays:,} decays gave no coincidence")
        limit = direction_limit(np.concatenate([[], *(part.misses_degrees for part in done)]))
        wanted = 3 * decays or min(PILOT_DECAYS, 100 * self.coincidences)
        if found:  # two standard deviations more, so that one round is usually enough
            missing = self.coincidences - found
            enough = ceil(decays / found * missing * (1 + 2 * sqrt(1 / found + 1 / missing)))
            wanted = enough if limit < inf else min(enough, wanted)
        template = Part(self.patient, record.scenario, 0, (), limit, record.activity_mbq)
        count = ceil(wanted / min(MAX_PART_DECAYS, PART_PAIRS / template.tracked_share()))
        seed = seed_from(record.seed, record.study, "gate")
        return [
            replace(template, decays=ceil(wanted / count), entropy=(seed, number))
            for number in range(len(done), len(done) + count)
        ]

    def _part_file(self, number: int) -> Path:
        return self.folder / "parts" / f"{number:05d}.npz"


def direction_limit(misses_degrees: np.ndarray) -> float:
    """Choose `Part.limit_degrees` from a sample of scatter, so as to lose under `LOST_SCATTER`.

    The bound holds at three standard deviations. With too few events, there is no limit.
    """
    allowed = LOST_SCATTER * len(misses_degrees)
    if not allowed or (beyond := floor(allowed - 3 * sqrt(allowed))) < 0:
        return inf
    return max(LEAST_LIMIT_DEGREES, float(np.sort(misses_degrees)[-1 - beyond]))


def start_study(folder: Path, record: Record, subject: Subject) -> None:
    """Write the record, and the images of the subject's middle bed position."""
    beds = Simulation(subject, record.scenario).parts()
    slices, grid = beds[len(beds) // 2].slices, bed_grid(record.scenario.bed)
    activity, per_mm = subject.slices(slices).numpy(), subject.attenuation(slices).numpy()
    patient = Patient.between(detectors_of(record.scenario), activity, per_mm, grid.affine)
    lesions = np.zeros(subject.activity.shape, bool)
    for places, rows, columns in subject.lesions:
        lesions[subject.scored[places.numpy()], rows.numpy(), columns.numpy()] = True

    record.write(folder)
    write_nifti(folder / ATTENUATION, 10 * patient.attenuation, grid.affine)
    if lesions[slices].any():
        write_nifti(folder / LESIONS, lesions[slices], grid.affine)
    write_nifti(folder / ACTIVITY, activity, grid.affine)  # last: it shows that all are written


def _read_part(path: Path) -> PartEvents:
    with naming(path), np.load(path, allow_pickle=False) as file:
        if file["format"] != FORMAT:
            raise InputError(f"it has format {file['format']}, and this version reads {FORMAT}")
        prompts, delayed = (
            {name.removeprefix(tree): file[name] for name in file if name.startswith(tree)}
            for tree in ("prompts/", "delayed/")
        )
        numbers = {name: file[name].item() for name in ("decays", "cpu_seconds", "gate")}
        return PartEvents(prompts, delayed, misses_degrees=file["misses_degrees"], **numbers)


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
