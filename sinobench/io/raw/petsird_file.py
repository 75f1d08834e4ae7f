"""Reading the coincidences of a PETSIRD list-mode file, through the `petsird` library."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sinobench.errors import InputError, require
from sinobench.io.raw.events import CHUNK, MAX_EVENTS, Delayed, EventFile, Events
from sinobench.tomography.binning import MM_PER_PS

MAGIC = b"yardl"
MAX_BYTES = 10 * MAX_EVENTS


@dataclass(frozen=True, eq=False)
class Modules:
    """All the modules of one type.

    Attributes:
        centres: Of their crystals, (crystals, xyz).
        efficiencies: Of each crystal, summed over its energy bins.
        energies: How many energy bins a crystal has. Detection bins run through them first.
    """

    centres: np.ndarray
    efficiencies: np.ndarray
    energies: int


def is_petsird(path: Path) -> bool:
    """PETSIRD has no agreed suffix, so its first bytes decide."""
    with path.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


@contextmanager
def open_petsird(path: Path, delayed: bool = False) -> Iterator[EventFile]:
    """Open a binary file. An event is weighted by the inverse of its two crystals' efficiencies."""
    petsird = require("petsird", "petsird")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{size:,} bytes are past the limit of {MAX_BYTES:,}")
    with path.open("rb") as stream:
        try:
            reader = petsird.BinaryPETSIRDReader(stream, skip_completed_check=True)
        except RuntimeError as error:
            raise InputError(
                f"the installed petsird library cannot open it ({error}). It reads only binary "
                "files of its own version of the format"
            ) from error
        scanner = reader.read_header().scanner
        modules = _modules(scanner)
        chunks = _chunks(reader, scanner, modules, stream, size, delayed)
        first = next(chunks, None)
        if first is None or isinstance(first[0], Delayed):
            raise InputError("it holds no prompt coincidences")
        bins_mm = [np.diff(each.edges) for row in scanner.tof_bin_edges for each in row]
        timed = all(len(widths) > 1 for widths in bins_mm)
        fwhm_mm = float(max(chain.from_iterable(scanner.tof_resolution), default=0))
        weighted = any(np.ptp(each.efficiencies) for each in modules)
        edges_kev = [float(edge) for each in scanner.event_energy_bin_edges for edge in each.edges]
        yield EventFile(
            sample=first[0],
            chunks=chain([first], chunks),
            timed=timed,
            tof_ps=fwhm_mm / MM_PER_PS or None,
            time_bin_mm=float(max(map(np.median, bins_mm))) if timed else 0.0,
            crystals=np.concatenate([each.centres for each in modules]),
            alignment=_matrix(scanner.gantry_alignment) if scanner.gantry_alignment else np.eye(4),
            notes=("Events are weighted by their crystals' efficiencies",) if weighted else (),
            energy_window_kev=(min(edges_kev), max(edges_kev)) if edges_kev else None,
            energy_resolution=float(max(scanner.energy_resolution_at_511, default=0)),
        )


def _matrix(transform: Any) -> np.ndarray:
    return np.vstack([transform.matrix, [0, 0, 0, 1]])


def _modules(scanner: Any) -> list[Modules]:
    """Place every crystal, and scale the efficiencies so that their mean is 1."""
    found = []
    given = scanner.detection_efficiencies.detection_bin_efficiencies
    for kind, replicated in enumerate(scanner.scanner_geometry.replicated_modules):
        elements = replicated.object.detecting_elements
        middle = np.mean([corner.c for corner in elements.object.shape.corners], axis=0)
        in_module = np.stack([_matrix(each) @ [*middle, 1] for each in elements.transforms])
        centres = np.concatenate(
            [in_module @ _matrix(each)[:3].T for each in replicated.transforms]
        )
        energies = max(1, len(scanner.event_energy_bin_edges[kind].edges) - 1)
        stated = given[kind] if given and len(given[kind]) else np.ones(len(centres) * energies)
        efficiencies = np.reshape(stated, (len(centres), energies)).sum(1)
        if not (efficiencies.min() >= 0 and 0 < efficiencies.mean() < np.inf):
            raise InputError("its detection efficiencies are negative, all zero or not finite")
        found.append(Modules(centres, efficiencies / efficiencies.mean(), energies))
    return found


def _chunks(
    reader: Any, scanner: Any, modules: list[Modules], stream: BinaryIO, size: int, delayed: bool
) -> Iterator[tuple[Events, float]]:
    """Yield chunks of prompts, each followed by the delayed events of the same time blocks."""
    rng, waiting = np.random.default_rng(0), 0
    prompts: list[Events] = []
    late: list[Events] = []

    def read(rows: list[list[list[Any]]], timed: bool) -> Iterator[Events]:
        for first, row in enumerate(rows):
            for second, events in enumerate(row):
                if events:
                    edges_mm = scanner.tof_bin_edges[first][second].edges if timed else None
                    yield _events(events, modules[first], modules[second], edges_mm, rng)

    def flush(done: float) -> Iterator[tuple[Events, float]]:
        if prompts:
            yield Events.concatenate(prompts), done
        if late:
            yield Delayed(**vars(Events.concatenate(late))), done
        del prompts[:], late[:]

    for block in reader.read_time_blocks():
        _refuse_movement(block)
        if block.tag != "EventTimeBlock":
            continue
        new = list(read(block.value.prompt_events, timed=True))
        prompts += new
        late += read(block.value.delayed_events if delayed else [], timed=False)
        if (waiting := waiting + sum(map(len, new))) >= CHUNK:
            yield from flush(stream.tell() / size)
            waiting = 0
    yield from flush(1.0)


def _refuse_movement(block: Any) -> None:
    if block.tag in ("BedMovementTimeBlock", "GantryMovementTimeBlock"):
        moves = getattr(block.value, "transforms", None) or [block.value.transform]
        if not all(np.allclose(_matrix(move), np.eye(4), atol=1e-3) for move in moves):
            raise InputError("its bed or gantry moves, which is not supported")


def _events(
    listed: list[Any],
    one: Modules,
    two: Modules,
    edges_mm: np.ndarray | None,
    rng: np.random.Generator,
) -> Events:
    """Look up the crystals, and draw each offset evenly from its time bin, if it has `edges_mm`."""
    first, second, time = np.array([(*each.detection_bins, each.tof_idx) for each in listed]).T
    first, second = first // one.energies, second // two.energies
    if first.max() >= len(one.centres) or second.max() >= len(two.centres):
        raise InputError("an event names a detection bin that the scanner does not have")
    offsets_mm = np.zeros(len(time))
    if edges_mm is not None:
        if time.max() >= len(edges_mm) - 1:
            raise InputError("an event names a time bin that the scanner does not have")
        offsets_mm = np.interp(time + rng.random(len(time)), np.arange(len(edges_mm)), edges_mm)
    efficiency = one.efficiencies[first] * two.efficiencies[second]
    return Events(
        np.stack([one.centres[first], two.centres[second]], axis=1),
        offsets_mm,
        (1 / np.where(efficiency > 0, efficiency, np.inf)).astype(np.float32),
    )
