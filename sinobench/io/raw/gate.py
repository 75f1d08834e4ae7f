"""Reading the coincidences of a GATE 9 or GATE 10 ROOT file, a chunk at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import uproot

from sinobench.errors import InputError
from sinobench.io.raw.events import CHUNK, MAX_EVENTS, Delayed, EventFile, Events
from sinobench.tomography.binning import MM_PER_PS

BRANCH_NAMES = (
    "globalPos{axis}{photon}",  # GATE 9
    "PostPosition_{axis}{photon}",  # GATE 10's Python sorter
    "PostPosition{photon}_{axis}",  # GATE 10's CoincidenceSorterActor
)
PS_PER_UNIT = {"time": 1e12, "GlobalTime": 1e3}  # GATE 9's seconds and GATE 10's nanoseconds
USUAL_TREE = "Coincidences"
DELAYED_TREE = "delay"  # a tree of delayed events has this in its name, in any letter case
SAMPLE_PARTS = 8


@dataclass(frozen=True, eq=False)
class Coincidences:
    """An open tree, the branches of its six coordinates, and the name of its times if read."""

    tree: Any
    positions: list[str]
    clock: str | None = None

    def __len__(self) -> int:
        return int(self.tree.num_entries)

    def chunks(self) -> Iterator[tuple[Events, float]]:
        for first in range(0, len(self), CHUNK):
            yield self._read(first, CHUNK), min(1, (first + CHUNK) / len(self))

    def sample(self) -> Events:
        """Read at most `CHUNK` events, spread over the file."""
        stride = -(-len(self) // SAMPLE_PARTS)
        count = min(stride, CHUNK // SAMPLE_PARTS)
        return Events.concatenate([self._read(at, count) for at in range(0, len(self), stride)])

    def _read(self, first: int, count: int) -> Events:
        stop = min(first + count, len(self))
        times = [f"{self.clock}{photon}" for photon in "12" if self.clock]
        names = self.positions + times
        columns = self.tree.arrays(names, entry_start=first, entry_stop=stop, library="np")
        hits = np.stack([columns[name] for name in self.positions], axis=1, dtype=float)
        offsets_mm = np.zeros(len(hits))
        if self.clock:
            delay = np.subtract(columns[times[0]], columns[times[1]], dtype=float)
            offsets_mm = delay * PS_PER_UNIT[self.clock] * MM_PER_PS
        if not (np.isfinite(hits).all() and np.isfinite(offsets_mm).all()):
            raise InputError("some of its positions or times are NaN or infinite")
        return Events(hits.reshape(-1, 2, 3), offsets_mm, np.ones(len(hits), np.float32))


@contextmanager
def open_gate(
    path: Path, tree: str | None = None, times: bool = False, delayed: bool = False
) -> Iterator[EventFile]:
    """Open the tree with both photons' positions; among several, `tree` or "Coincidences".

    The photons' times are read if `times` asks for them and the tree has them. If `delayed`,
    the events of the delayed window's tree follow the prompts.
    """
    with path.open("rb") as stream:
        if stream.read(4) != b"root":
            raise InputError("it is not a ROOT file")
        with uproot.open(stream, array_cache=None) as file:
            if path.stat().st_size < file.file.fEND:
                raise InputError(f"it is cut short: its header promises {file.file.fEND:,} bytes")
            found = _candidates(file, times)
            name = _choose(found, tree)
            events, late = found[name], _delayed_tree(found, name) if delayed else None
            if not len(events):
                raise InputError("it holds no coincidences")
            if (most := max(len(events), len(late or ()))) > MAX_EVENTS:
                raise InputError(f"{most:,} events are past the limit of {MAX_EVENTS:,}")
            after = ((Delayed(**vars(each)), 1.0) for each, _ in (late.chunks() if late else ()))
            chunks = chain(events.chunks(), after)
            yield EventFile(events.sample(), chunks, timed=events.clock is not None)


def _candidates(file: Any, times: bool) -> dict[str, Coincidences]:
    found = {}
    for name in file.keys(filter_classname=["TTree", "ROOT::RNTuple"], cycle=False):
        branches = set(file[name].keys())
        clocks = (
            clock for clock in PS_PER_UNIT if times and {f"{clock}1", f"{clock}2"} <= branches
        )
        for pattern in BRANCH_NAMES:
            positions = [pattern.format(axis=a, photon=p) for p in "12" for a in "XYZ"]
            if set(positions) <= branches:
                found[name] = Coincidences(file[name], positions, next(clocks, None))
    return found


def _choose(found: dict[str, Coincidences], name: str | None) -> str:
    if not found:
        examples = ", ".join(pattern.format(axis="X", photon=1) for pattern in BRANCH_NAMES)
        raise InputError(
            f"no tree has both photons' x, y and z (branches such as {examples}). "
            "Singles and hits must go through a coincidence sorter first"
        )
    prompts = [each for each in found if DELAYED_TREE not in each.lower()] or list(found)
    name = name or (prompts[0] if len(prompts) == 1 else USUAL_TREE)
    if name not in found:
        raise InputError(f"its coincidences are in {', '.join(found)}; choose one with --tree")
    return name


def _delayed_tree(found: dict[str, Coincidences], prompts: str) -> Coincidences | None:
    """Return the only delayed tree, or among several the only one that is named after `prompts`."""
    names = [name for name in found if DELAYED_TREE in name.lower()]
    if len(names) > 1:
        names = [name for name in names if prompts.lower() in name.lower()]
    return replace(found[names[0]], clock=None) if len(names) == 1 and names != [prompts] else None
