"""From list-mode events to sinograms.

The events' x, y and z are taken as left, posterior and superior, as in the images that GATE reads
and writes through ITK. Their y is therefore the opposite of a scenario's.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, inf
from pathlib import Path

import numpy as np

from sinobench.acquisition.measured.background.delayed import with_delayed
from sinobench.acquisition.measured.binning import add_events, line_coordinates
from sinobench.acquisition.measured.crystals import Crystals, detector_from, fit_to_hits
from sinobench.acquisition.measured.stacks import RawData, Stacks, constant, volumetric_shape
from sinobench.acquisition.measured.timing import NO_TIMES, check_timing, resolution_ps
from sinobench.errors import InputError
from sinobench.io.grid import Grid, axial_grid
from sinobench.io.raw.arrays import check_size
from sinobench.io.raw.events import Delayed, EventFile, Events
from sinobench.scanners.acceptance import axial_acceptance, live_lines
from sinobench.scanners.cells import closed_acceptance, live_share
from sinobench.scanners.masks import measured_bins
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import Detector, Panels, steepest_slope
from sinobench.tomography.binning import Binning, binning_blur_mm, choose_binning
from sinobench.tomography.geometry import Geometry

TO_SCANNER = np.array([1, -1, 1])


@dataclass(frozen=True, eq=False)
class Scanner:
    """A scenario's scanner, fitted to the hits, and the lines that are used of it.

    Attributes:
        detectors: At the hits' mean depth. The first gives the acceptance.
        low_mm: Where the first slice begins.
        planar: Whether it is a 2D simulation, in which no pair leaves the plane.
        max_dz_mm: How far apart along the axis a line's ends may be.
    """

    scenario: Scenario
    detectors: list[Detector]
    crystals: Crystals
    low_mm: float
    slices: int
    slice_mm: float
    planar: bool
    max_dz_mm: float

    @property
    def length_mm(self) -> float:
        return self.slices * self.slice_mm

    @cached_property
    def live(self) -> np.ndarray:
        """Which lines within each measured bin meet live detectors, as (views, k, bins, k)."""
        geometry = self.scenario.geometry
        live = live_lines(self.detectors, geometry)
        mask = measured_bins(self.scenario.missing, geometry) & (live.mean((1, 3)) >= 0.5)
        return live & mask[:, None, :, None]

    def binned(self, tof_ps: float | None) -> tuple[Geometry, Binning] | None:
        """Choose the views, tilts and time bins, or return None if 2D sinograms hold it all."""
        reach_mm = 0 if self.planar else min(self.length_mm, self.max_dz_mm)
        steepest = steepest_slope(self.detectors[0], reach_mm)
        geometry, binning = choose_binning(self.scenario.geometry, tof_ps, steepest, self.slice_mm)
        return (geometry, binning) if binning.tof_ps or binning.tilts > 1 else None

    def stacks(self, counts: np.ndarray, binned: tuple[Geometry, Binning] | None) -> Stacks:
        """Add the mask, and the factors that make the image the decays in each voxel."""
        geometry, binning = binned or (self.scenario.geometry, None)
        detector, share = self.detectors[0], self.live.mean((1, 3), dtype=np.float32)[None]
        if binning:
            share = live_share(share[0], geometry, binning)[None, None]
        if self.planar or (binning and not binning.oblique):
            factors = np.full(share.shape, 1 / geometry.views, np.float32)
        elif binning:
            factors = closed_acceptance(detector, geometry, binning, self.slices, self.max_dz_mm)
        else:
            sizes = self.length_mm, self.slices, self.max_dz_mm
            factors = axial_acceptance(detector, geometry, *sizes) / geometry.views
        factors *= np.where(share > 0, share, 1)
        counts *= share > 0
        return Stacks(counts, share > 0, factors, constant(0, counts.ndim), geometry, binning)

    def raw_data(
        self,
        planes: np.ndarray,
        cells: np.ndarray | None,
        binned: tuple[Geometry, Binning] | None,
        path: Path,
        notes: tuple[str, ...] = (),
    ) -> RawData:
        """Describe the 2D sinograms `planes`, and the same events in `cells` if `binned`."""
        first_mm = self.low_mm + self.slice_mm / 2
        return RawData(
            rebinned=self.stacks(planes, None),
            volumetric=None if cells is None else self.stacks(cells, binned),
            grid=axial_grid(self.scenario.geometry, self.slices, self.slice_mm, first_mm),
            files=(path,),
            notes=notes,
            list_mode=True,
            more_axes=True,
            blur_mm=hypot(self.scenario.blur_mm, binning_blur_mm(*binned)) if binned else None,
            scenario=replace(self.scenario, missing=tuple(self.detectors), length_mm=None),
            max_dz_mm=0 if self.planar else self.max_dz_mm,
        )


def from_events(
    path: Path,
    file: EventFile,
    scenario: Scenario | None,
    volumetric: bool,
    progress: Callable[[float], object],
    *,
    slice_mm: float | None = None,
    axial_mm: tuple[float, float] | None = None,
    max_dz_mm: float = inf,
) -> RawData:
    """Bin the events into 2D sinograms, and if `volumetric` also by tilt and time bin."""
    scanner = _fit_scanner(file, scenario, slice_mm, axial_mm, max_dz_mm)
    geometry, slices, timed = scanner.scenario.geometry, scanner.slices, volumetric and file.timed
    tof_ps = resolution_ps(file.tof_ps, file.time_bin_mm, scenario) if timed else None
    binned = scanner.binned(tof_ps) if volumetric else None
    cells = np.zeros(volumetric_shape(slices, *binned), np.float32) if binned else None
    planes = np.zeros((slices, *geometry.sinogram_shape), np.float32)
    if tof_ps:
        sample = replace(file.sample, hits=file.sample.hits * TO_SCANNER)
        check_timing(sample, tof_ps, scanner.detectors)

    rng, total, within, used = np.random.default_rng(0), 0, 0, 0
    delayed, reach_mm = np.zeros(planes.shape, np.float32), 0.0
    for chunk, done in file.chunks:
        chunk = replace(chunk, hits=chunk.hits * TO_SCANNER - [0, 0, scanner.low_mm])
        events = scanner.crystals.spread(chunk, scanner.detectors[0], rng)
        progress(done)
        if isinstance(chunk, Delayed):
            _add_to_planes(delayed, events, scanner)
            continue
        reach_mm = max(reach_mm, float(abs(events.offsets_mm).max()))
        inside, live = _add_to_planes(planes, events, scanner)
        if binned and cells is not None:
            add_events(cells, events[live], *binned)
        total, within, used = total + len(events), within + inside.sum(), used + live.sum()

    crystals, low_mm = scanner.crystals, scanner.low_mm
    notes = (
        f"{total:,} coincidences: {used:,} used, {within - used:,} on lines that the scenario "
        f"lacks, {total - within:,} outside the field of view or too oblique",
        f"Detectors from z = {low_mm:g} to {low_mm + scanner.length_mm:g} mm, "
        f"with a crystal pitch of {crystals.width_mm:g} x {crystals.length_mm:g} mm",
        *file.notes,
        *([NO_TIMES] if volumetric and scanner.scenario.tof_ps and not timed else []),
    )
    data = scanner.raw_data(planes, cells, binned, path, notes)
    data = replace(data, grid=Grid(data.grid.shape, file.alignment @ data.grid.affine))
    return with_delayed(data, delayed, reach_mm) if delayed.any() else data


def _fit_scanner(
    file: EventFile,
    scenario: Scenario | None,
    slice_mm: float | None,
    axial_mm: tuple[float, float] | None,
    max_dz_mm: float,
) -> Scanner:
    scenario = _with_energies(file, _described(file, scenario))
    # Crystals are recognised by being hit more than once, so a list of them goes in twice.
    hits = file.sample.hits if file.crystals is None else np.tile(file.crystals, (2, 1))
    hits = hits * TO_SCANNER
    detectors = [fit_to_hits(p, hits) for p in scenario.missing if isinstance(p, Detector)]
    crystals = Crystals.from_hits(hits)
    low, high = _axial_range(hits[..., 2], crystals, axial_mm, scenario.length_mm)
    slice_mm = slice_mm or scenario.geometry.pixel_mm
    planar = high - low < 0.01
    if planar:
        low, high = low - slice_mm / 2, low + slice_mm / 2
    slices = max(1, round((high - low) / slice_mm))
    check_size((slices, *scenario.geometry.sinogram_shape))
    slice_mm = (high - low) / slices
    return Scanner(scenario, detectors, crystals, low, slices, slice_mm, planar, max_dz_mm)


def _described(file: EventFile, scenario: Scenario | None) -> Scenario:
    """Return a scenario that has detectors: the user's, or else those that the file lists."""
    if scenario and any(isinstance(part, Detector) for part in scenario.missing):
        return scenario
    if file.crystals is None:
        raise InputError(
            "a ROOT file does not describe its scanner. Give a --scenario with panels, arcs or "
            "blocks; a full ring is blocks with none dead"
        )
    detector = detector_from(file.crystals * TO_SCANNER)
    if scenario:
        return replace(scenario, missing=(detector, *scenario.missing))
    across_mm = detector.width_mm if isinstance(detector, Panels) else 0.75 * detector.diameter_mm
    pixel_mm = min(Geometry.pixel_mm, across_mm / Geometry.pixels)
    return Scenario("the file's", (detector,), Geometry(pixel_mm=pixel_mm))


def _with_energies(file: EventFile, scenario: Scenario) -> Scenario:
    """Take the energy settings that the file states, unless the user gave others."""
    for name in ("energy_window_kev", "energy_resolution"):
        if getattr(file, name) and getattr(scenario, name) == getattr(Scenario, name):
            with suppress(InputError):  # a placeholder, such as a window from 0
                scenario = replace(scenario, **{name: getattr(file, name)})
    return scenario


def _axial_range(
    z: np.ndarray, crystals: Crystals, stated: tuple[float, float] | None, length_mm: float | None
) -> tuple[float, float]:
    """Return the detectors' ends along z: as stated, or else as far as the hits go.

    A scenario that is shorter than that is cut from the middle.
    """
    if stated is None:
        low, high = float(z.min() - crystals.length_mm / 2), float(z.max() + crystals.length_mm / 2)
        excess = max(0, high - low - (length_mm or inf))
        return low + excess / 2, high - excess / 2
    low, high = stated
    if not -inf < low < high < inf:
        raise InputError(f"--axial-mm must go from low to high, not from {low:g} to {high:g}")
    return low, high


def _add_to_planes(planes: np.ndarray, events: Events, scanner: Scanner) -> tuple[np.ndarray, ...]:
    """Count each event in the slice of its line's midpoint.

    Returns which events are within the field of view, and which of those are on live lines.
    """
    first, second = events.hits[..., 2].T
    view, offset = line_coordinates(events.hits, scanner.scenario.geometry)
    inside = (offset >= 0) & (offset < planes.shape[2]) & (abs(first - second) <= scanner.max_dz_mm)
    inside &= (np.minimum(first, second) >= 0) & (np.maximum(first, second) <= scanner.length_mm)
    split = scanner.live.shape[1]
    places = view, offset.clip(0, planes.shape[2] - 1e-6)
    (v, dv), (b, db) = (np.divmod((place * split).astype(int), split) for place in places)
    live = inside & scanner.live[v, dv, b, db]
    plane = ((first + second) / (2 * scanner.slice_mm)).astype(int)
    index = np.ravel_multi_index((plane, v, b), planes.shape, mode="clip")
    np.add.at(planes.reshape(-1), index[live], events.weights[live])
    return inside, live
