"""From STIR's projection data, and correction files of the same lines, to sinograms."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil, degrees, inf
from pathlib import Path

import numpy as np

from sinobench.acquisition.measured.binning import Resampler
from sinobench.acquisition.measured.dead_bins import CONVERTERS, Converter
from sinobench.acquisition.measured.noise_level import common_step
from sinobench.acquisition.measured.stacks import (
    RawData,
    Stacks,
    constant,
    dead_to_mean,
    non_negative,
    volumetric_shape,
)
from sinobench.acquisition.measured.timing import NO_TIMES, resolution_ps
from sinobench.errors import InputError, naming
from sinobench.io.grid import axial_grid
from sinobench.io.raw.arrays import check_size
from sinobench.io.raw.interfile import Projections, Segment, read_projections
from sinobench.scanners.masks import bin_offsets_mm, measured_bins
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import DeadBlocks, Detector
from sinobench.tomography.binning import Binning, choose_binning
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.overlap import overlaps

# What is added up: counts, the factors of live lines, those of all lines, and the background.
COUNTS, LIVE, ALL, BACKGROUND = range(4)


@dataclass(frozen=True, eq=False)
class Correction:
    """An open correction file."""

    path: Path
    source: Projections
    convert: Converter


class Sums:
    """The file's sinograms, added up on new bins. The slices are in falling order of STIR's z."""

    def __init__(
        self, source: Projections, geometry: Geometry, binning: Binning, slices: int, stacks: int
    ) -> None:
        self.source, self.geometry, self.binning = source, geometry, binning
        # STIR's y points down, so its phi is our -theta.
        self.resample = Resampler.between(-source.phi_degrees, source.edges_mm, geometry, binning)
        shape = slices, binning.tilts, binning.time_bins, *geometry.sinogram_shape
        self.stacks = [np.zeros(shape, np.float32) for _ in range(stacks)]

    def add(self, segment: Segment, plane: int, values: np.ndarray) -> None:
        """Add (stacks, timing positions, views, bins) of lines whose midpoints are in one slice."""
        binning, slices = self.binning, len(self.stacks[0])
        slopes = np.zeros(self.geometry.bins)
        if binning.oblique:
            slopes = _slope(self.source, segment, bin_offsets_mm(self.geometry))
        moved = self.resample(self._in_time_bins(values, segment))
        time, across = np.indices((binning.time_bins, len(slopes)))
        for sign, part in zip((1, -1), moved.swapaxes(0, 1), strict=True):
            steps = np.rint(np.degrees(np.arctan(sign * slopes)) / (binning.tilt_degrees or 1))
            tilt = (steps.astype(int) + binning.tilts // 2).clip(0, binning.tilts - 1)[across]
            rise = np.outer(binning.depths_mm, sign * slopes) / binning.slice_mm
            z = plane + np.rint(rise).astype(int)
            kept = (z >= 0) & (z < slices)
            z, k, t, b = (index[kept] for index in (z, tilt, time, across))
            for stack, added in zip(self.stacks, part, strict=True):
                stack[z, k, t, :, b] += added[t, :, b]

    def _in_time_bins(self, values: np.ndarray, segment: Segment) -> np.ndarray:
        """Share the timing positions among the time bins. Counts add up, and factors average."""
        binning, positions = self.binning, values.shape[1]
        shares, width = np.ones((1, positions)), 1 / positions
        if binning.tof_ps:
            slope = _slope(self.source, segment, _typical_s_mm(self.geometry))
            width = self.source.time_bin_mm / binning.time_bin_mm / np.hypot(1, slope)
            low = (np.arange(positions) - positions / 2) * width + binning.time_bins / 2
            shares = overlaps(low, low + width, binning.time_bins).T / width
        moved = shares.astype(np.float32) @ values.reshape(len(values), positions, -1)
        moved[[LIVE, ALL]] *= width * self.geometry.pixel_mm / self.source.bin_mm
        return moved


def from_interfile(
    path: Path,
    scenario: Scenario | None,
    volumetric: bool,
    progress: Callable[[float], object],
    corrections: Mapping[str, Path],
    *,
    max_dz_mm: float = inf,
) -> RawData:
    """As in STIR, each stored bin is one line integral, in units of the central bin's width.

    `corrections` are .hs files by the names in `CONVERTERS`. Errors name the file at fault.
    """
    with naming(path):
        source = _within(read_projections(path), max_dz_mm)
        planes = np.unique(np.concatenate([segment.planes for segment in source.segments]))[::-1]
        if len(set(np.diff(planes))) > 1:
            raise InputError("its segments leave some planes without a sinogram")
        geometry = scenario.geometry if scenario else _own_geometry(source)
        check_size((len(planes), *geometry.sinogram_shape))
        slice_mm = source.plane_mm * (planes[0] - planes[1] if len(planes) > 1 else 2)
        binned = _choose_binning(source, scenario, geometry, slice_mm) if volumetric else None
        if binned:
            volumetric_shape(len(planes), *binned)
    opened = {
        role: _open(file, role, source, path, max_dz_mm) for role, file in corrections.items()
    }

    sizes = len(planes), 4 if "background" in opened else 3
    flat = Sums(source, geometry, Binning(), *sizes)
    cells = Sums(source, *binned, *sizes) if binned else None
    lines = measured_bins(scenario.missing if scenario else (), geometry)
    lacking = flat.resample.matrix.T @ np.tile(~lines, (2, 1)).ravel() > 0.5
    stored = sum(len(segment.planes) for segment in source.segments)
    for done, (segment, plane, values) in enumerate(_sinograms(source, opened), 1):
        index = int(np.flatnonzero(planes == plane)[0])
        flat.add(segment, index, values)
        if cells:
            values[np.arange(len(values)) != ALL] *= ~lacking.reshape(values.shape[2:])
            cells.add(segment, index, values)
        progress(done / stored)

    with naming(path):
        rebinned = _rebinned(flat, lines)
    total = rebinned.counts.sum(dtype=float)
    x, y, z = source.to_patient
    notes = [
        f"{stored:,} sinograms in {len(source.segments)} segment(s), "
        f"with a total of {total:,.0f} in measured bins",
        *(_left_out(source, scenario, binned) if volumetric else ()),
    ]
    others = [file for each in opened.values() for file in (each.path, each.source.data_file)]
    return RawData(
        rebinned=rebinned,
        volumetric=_volumetric(cells) if cells else None,
        grid=axial_grid(geometry, len(planes), slice_mm, -planes[0] * source.plane_mm, (x, y, -z)),
        files=(path, source.data_file, *others),
        notes=tuple(notes),
        step=common_step(source.sample()),
        more_axes=len(source.segments) > 1 or len(source.time_places) > 1,
        scenario=_with_ring(scenario or Scenario("the file's", ()), source),
        max_dz_mm=max(segment.reach_mm for segment in source.segments),
    )


def _with_ring(scenario: Scenario, source: Projections) -> Scenario:
    """Give the scenario the header's ring, unless it has detectors of its own."""
    described = any(isinstance(part, Detector) for part in scenario.missing)
    if described or not source.radius_mm:
        return scenario
    ring = DeadBlocks(max(10, 2 * source.radius_mm), 360)
    return replace(scenario, missing=(ring,), length_mm=None)


def _within(source: Projections, max_dz_mm: float) -> Projections:
    segments = [segment for segment in source.segments if segment.reach_mm <= max_dz_mm]
    if not segments:
        raise InputError(f"no segment keeps within --max-dz-mm {max_dz_mm:g}")
    return replace(source, segments=segments)


def _open(path: Path, role: str, data: Projections, beside: Path, max_dz_mm: float) -> Correction:
    with naming(path):
        source = _within(read_projections(path), max_dz_mm)
        if not source.matches(data):
            raise InputError(f"its segments, views or bins differ from those of {beside.name}")
        sample = source.sample()
        convert = CONVERTERS[role](sample)
        non_negative(np.nan_to_num(convert(sample)), "its values")
    return Correction(path, source, convert)


def _own_geometry(source: Projections) -> Geometry:
    """Return a grid with the file's views and central bin width that holds every bin."""
    half = ceil(round(abs(source.edges_mm).max() / source.bin_mm - 0.5, 6))
    return Geometry(2 * half + 1, round(source.bin_mm, 6), len(source.phi_degrees))


def _slope(source: Projections, segment: Segment, s_mm: np.ndarray | float) -> np.ndarray:
    """Return the slope of a segment's lines. It grows away from the axis, where they are short."""
    radius_mm = source.radius_mm or inf
    chord_mm = 2 * np.sqrt(radius_mm**2 - np.minimum(np.abs(s_mm), 0.9 * radius_mm) ** 2)
    return segment.rise_mm / chord_mm


def _typical_s_mm(geometry: Geometry) -> float:
    return geometry.pixels * geometry.pixel_mm / 6


def _choose_binning(
    source: Projections, scenario: Scenario | None, geometry: Geometry, slice_mm: float
) -> tuple[Geometry, Binning] | None:
    """Centre the outermost tilts on the outermost segments, with no more tilts than segments."""
    bin_mm = source.time_bin_mm
    tof_ps = resolution_ps(source.tof_ps, bin_mm, scenario) if bin_mm else None
    steepest = max(abs(float(_slope(source, s, _typical_s_mm(geometry)))) for s in source.segments)
    geometry, binning = choose_binning(geometry, tof_ps, steepest, slice_mm)
    if steepest:
        each_side = max(1, min(binning.tilts, len(source.segments)) // 2)
        tilt_degrees = degrees(np.arctan(steepest)) / each_side
        tilts = 2 * each_side + 1
        binning = replace(binning, tilts=tilts, tilt_degrees=min(tilt_degrees, 179 / tilts))
    return (geometry, binning) if tof_ps or steepest else None


def _left_out(
    source: Projections, scenario: Scenario | None, binned: tuple[Geometry, Binning] | None
) -> Iterator[str]:
    if len(source.segments) > 1 and not source.radius_mm:
        yield "The header lacks the ring's diameter, so oblique lines are rebinned into slices"
    if not (binned and binned[1].tof_ps):
        if len(source.time_places) > 1:
            yield "The header lacks the time bins' size or the resolution, so they are added up"
        elif scenario and scenario.tof_ps:
            yield NO_TIMES


def _sinograms(
    source: Projections, corrections: Mapping[str, Correction]
) -> Iterator[tuple[Segment, int, np.ndarray]]:
    """Yield each sinogram's segment and plane, and (stacks, timing positions, views, bins)."""
    for number, segment in enumerate(source.segments):
        for index, plane in enumerate(segment.planes):
            counts = source.sinogram(number, index)
            read = {}
            for role, file in corrections.items():
                with naming(file.path):
                    values = file.convert(file.source.sinogram(number, index))
                if len(values) != len(counts):
                    total = values.sum(0, keepdims=True)
                    values = total / len(counts if role == "background" else values)
                read[role] = values
            survival, background = read.get("attenuation", 1), read.get("background", 0)
            factors = np.multiply(survival, read.get("normalisation", 1))
            live = np.isfinite(factors + background)
            stacks = [np.where(live, counts, 0), np.where(live, factors, 0)]
            stacks += [np.nan_to_num(survival, nan=1)]
            stacks += [np.where(live, background, 0)] if "background" in read else []
            yield segment, plane, np.stack(np.broadcast_arrays(*stacks), dtype=np.float32)


def _rebinned(sums: Sums, lines: np.ndarray) -> Stacks:
    counts, live, every, *background = (stack[:, 0, 0] for stack in sums.stacks)
    covered = sums.resample.covered >= 0.5
    mask = covered & lines & (live > 0)
    _fill_dead_bins(live, every)
    return Stacks(
        non_negative(counts, "its values") * mask,
        mask,
        dead_to_mean(live * covered),
        background[0].clip(min=0) if background else constant(0, 3),
        sums.geometry,
    )


def _volumetric(sums: Sums) -> Stacks:
    """Bins that no line of the file falls in have a factor of zero, and are no gap."""
    counts, live, every, *background = sums.stacks
    mask = (live > 0) | (every == 0)
    _fill_dead_bins(live, every)
    for stack in (counts, *background):
        stack.clip(min=0, out=stack)
    scatter = background[0] if background else constant(0, 5)
    return Stacks(counts, mask, live, scatter, sums.geometry, sums.binning)


def _fill_dead_bins(live: np.ndarray, every: np.ndarray) -> None:
    """Give dead bins the factors that they would have at their slice's median efficiency."""
    for factors, nominal in zip(live, every, strict=True):
        alive = factors > 0
        efficiency = np.median(factors[alive] / nominal[alive]) if alive.any() else 1
        factors[~alive] = efficiency * nominal[~alive]
