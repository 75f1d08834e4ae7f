"""Endless training data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import torch

from sinobench.acquisition.beds import split_study
from sinobench.acquisition.measurement import Measurement
from sinobench.acquisition.noise import seed_from
from sinobench.acquisition.physics import Picks
from sinobench.acquisition.prefetch import Key, Prefetcher
from sinobench.acquisition.subject import Subject
from sinobench.contract.dataset import Dataset
from sinobench.contract.scan import Scan
from sinobench.errors import InputError
from sinobench.scanners.masks import measured_bins
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.geometry import Geometry

STUDIES_AT_ONCE = 8
SLICES_A_VISIT = 256  # taken from a study on disk before the next is read
SLICES_A_GENERATED_STUDY = 16
LEAST_SLABS = 4  # of a study, since generating it takes longer than simulating them
BATCHES_AHEAD = 40  # whose studies may be loaded in advance
GENERATED_EPOCH = 80_000  # slices; about 250 whole-body scans


@dataclass(eq=False)
class Batches(Iterator[tuple[Scan, torch.Tensor]]):
    """Batches of (scan, truth): one scenario a batch, and slices of several patients.

    Each slice has a gap and noise of its own. `batches[n]` depends on the seed and on n alone,
    so training can resume exactly and processes can share the work. `next` counts up from 0.

    With `adjacent`, slices come in slabs of so many neighbours, and each slab shares its gap.

    In a 3D scenario a batch is one patient's bed position, whatever the `batch_size`. With
    `rebinned`, timed and oblique data become 2D sinograms, in batches of the usual size, and the
    slices of one bed position share its gap.
    """

    data: Dataset
    scenarios: Sequence[Scenario]
    batch_size: int
    split: str
    seed: int
    device: torch.device
    rebinned: bool = False
    adjacent: int = 1
    prefetcher: Prefetcher | None = None
    position: int = 0
    _loaded: dict[Key, Subject] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.split not in ("train", "validation"):
            raise InputError(f"training draws from 'train' or 'validation', not '{self.split}'")
        if self.batch_size < 1 or not self.scenarios:
            raise InputError("training needs a scenario and a batch size of at least 1")
        if self.adjacent < 1 or self.batch_size % self.adjacent:
            raise InputError(f"a batch of {self.batch_size} does not divide into {self.adjacent}s")
        self.studies = self.data.for_training().studies(self.split)
        if not self.studies:
            raise InputError(f"{self.data.name} has no patient in its {self.split} split")

    def __next__(self) -> tuple[Scan, torch.Tensor]:
        self.position += 1
        return self[self.position - 1]

    def __getitem__(self, number: int) -> tuple[Scan, torch.Tensor]:
        scenario, rng = self.scenario(number), self._rng("gaps", number)
        if not scenario.length_mm:
            phases = rng.random(self.batch_size // self.adjacent).repeat(self.adjacent)
            return self._measure(self._picks(number, scenario.grid), scenario, phases, number)
        scans, truths = [], []
        for turn in count(number):
            subject = self._subject(self._study(turn), scenario.grid, turn)
            beds = split_study(subject)
            bed = beds[rng.integers(len(beds))].slices
            scan, truth = self._measure([(subject, bed)], scenario, rng.random(1), number, turn)
            if not self.rebinned:
                return scan, truth
            middles = rng.permutation(np.flatnonzero(np.isin(bed, subject.active)))
            for index in self._slabs(middles[:: self.adjacent], len(bed)).tolist():
                scans.append(scan[index])
                truths.append(truth[index])
            if len(scans) >= self.batch_size:
                break
        return Scan.concatenate(scans[: self.batch_size]), torch.stack(truths[: self.batch_size])

    def scenario(self, number: int) -> Scenario:
        """Return a batch's scenario. They take turns, in a new random order in each lap."""
        lap, turn = divmod(number, len(self.scenarios))
        return self.scenarios[self._rng("lap", lap).permutation(len(self.scenarios))[turn]]

    def _measure(
        self, picks: Picks, scenario: Scenario, phases: np.ndarray, *names: int
    ) -> tuple[Scan, torch.Tensor]:
        truth = torch.cat([subject.slices(part) for subject, part in picks])
        lines = np.stack([measured_bins(scenario.missing, scenario.geometry, p) for p in phases])
        seeds = [seed_from(self.seed, self.split, *names, i) for i in range(len(truth))]
        return Measurement(picks, scenario, lines, self.rebinned).draw(seeds)[0][:], truth

    def slices_per_epoch(self) -> int:
        """Count the split's active slices. This reads every study, unless they are generated."""
        if self.data.synthetic:
            return GENERATED_EPOCH
        geometry = self.scenarios[0].grid
        return sum(len(self._subject(study, geometry).active) for study in self.studies)

    def _visits(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each slab of a batch, its visit to a study and its turn within that visit.

        A few studies are loaded at a time, and give one slab in turn.
        """
        share = SLICES_A_GENERATED_STUDY if self.data.synthetic else SLICES_A_VISIT
        share, slabs = max(share // self.adjacent, LEAST_SLABS), self.batch_size // self.adjacent
        group, within = np.divmod(np.arange(slabs) + number * slabs, STUDIES_AT_ONCE * share)
        turns, places = np.divmod(within, STUDIES_AT_ONCE)
        return group * STUDIES_AT_ONCE + places, turns

    def _picks(self, number: int, geometry: Geometry) -> list[tuple[Subject, np.ndarray]]:
        """Choose a batch's slices."""
        (visits, turns), picks = self._visits(number), []
        for visit in np.unique(visits).tolist():
            subject = self._subject(self._study(visit), geometry, number)
            order = self._rng("slices", visit).permutation(subject.active)
            middles = order[turns[visits == visit] % len(order)]
            picks.append((subject, self._slabs(middles, len(subject.activity))))
        return picks

    def _slabs(self, middles: np.ndarray, slices: int) -> np.ndarray:
        """Return the indices of `adjacent` slices around each middle, kept within the stack."""
        firsts = np.maximum(0, np.minimum(middles - self.adjacent // 2, slices - self.adjacent))
        return np.add.outer(firsts, range(self.adjacent)).ravel() % slices

    def _upcoming(self, first: int) -> Iterator[Key]:
        """Yield the studies that batches from `first` on need, and that are not loaded."""
        seen = set(self._loaded)
        for number in range(first, first + BATCHES_AHEAD):
            scenario = self.scenario(number)
            visits = [number] if scenario.length_mm else np.unique(self._visits(number)[0]).tolist()
            for visit in visits:
                if (key := (self._study(visit), scenario.grid)) not in seen:
                    seen.add(key)
                    yield key

    def _study(self, visit: int) -> str:
        count = len(self.studies)
        if self.data.synthetic:
            return self.studies[(seed_from(self.seed) + visit) % count]
        epoch, place = divmod(visit, count)
        return self.studies[self._rng("epoch", epoch).permutation(count)[place]]

    def _subject(self, study: str, geometry: Geometry, number: int | None = None) -> Subject:
        """Return a study on a grid. `number` is the batch that needs it, if any."""
        key = study, geometry
        if not (subject := self._loaded.pop(key, None)):
            if self.prefetcher and number is not None:
                volume = self.prefetcher.load(key, self._upcoming(number))
            else:
                volume = self.data.load(*key)
            subject = Subject.prepare(study, volume, geometry, device=self.device)
        self._loaded[key] = subject
        if len(self._loaded) > STUDIES_AT_ONCE * len({s.grid for s in self.scenarios}):
            del self._loaded[next(iter(self._loaded))]
        return subject

    def _rng(self, *names: object) -> np.random.Generator:
        return np.random.default_rng(seed_from(self.seed, self.split, *names))
