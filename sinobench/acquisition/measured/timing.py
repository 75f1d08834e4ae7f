"""Checking a timing resolution against a file's own, and against the events."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot, sqrt

import numpy as np
import torch

from sinobench.acquisition.measured.binning import add_events, line_coordinates
from sinobench.errors import InputError
from sinobench.io.raw.events import Events
from sinobench.scanners.acceptance import live_lines
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import Detector
from sinobench.tomography.binning import FWHM_PER_SIGMA, MM_PER_PS, choose_binning
from sinobench.tomography.em import mlem
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.volume_projector import VolumeProjector

TOLERANCE = 0.1  # between two statements of the resolution
BLURRIER = 2.0  # the events are also fitted with this many times the stated resolution
# What another fit must gain, in log-likelihood for each event. The fit knows nothing of
# attenuation and scatter, which favour the blurrier one.
REVERSED_GAIN, BLURRIER_GAIN = 0.02, 0.04
FIT_PIXELS = 64
FIT_ITERATIONS = 40
RANDOMS = 0.05  # the share of the events that the fit spreads evenly over the bins
LEAST_EVENTS = 1000
NO_TIMES = "The scenario has a tof_ps, but the file has no usable times, so timing is not used"


def resolution_ps(in_file: float | None, bin_mm: float, scenario: Scenario | None) -> float | None:
    """Return the timing resolution (FWHM) to model, or None if nothing states one.

    Time bins of `bin_mm` widen it twice: when the times are stored, and when they are rebinned.
    """
    described = scenario.tof_ps if scenario else None
    if in_file and described and abs(described / in_file - 1) > TOLERANCE:
        raise InputError(
            f"its timing resolution is {in_file:.0f} ps, but the scenario's tof_ps is {described:g}"
        )
    stated = described or in_file
    return stated and hypot(stated, FWHM_PER_SIGMA * bin_mm / MM_PER_PS / sqrt(6))


def check_timing(events: Events, tof_ps: float, detectors: Sequence[Detector]) -> None:
    """Refuse times that cannot have this resolution. Times that are better than it do no harm."""
    if cause := _wrong_unit(events, tof_ps) or _better_fit(events, tof_ps, detectors):
        raise InputError(f"its times contradict a timing resolution of {tof_ps:.0f} ps: {cause}")


def _wrong_unit(events: Events, tof_ps: float) -> str | None:
    lengths_mm = np.linalg.norm(events.hits[:, 1] - events.hits[:, 0], axis=1)
    distances_mm = abs(events.offsets_mm)
    if np.quantile(distances_mm, 0.6) < 0.01 * np.median(_off_axis_mm(events)):
        return "most time differences are zero or nearly so; check their unit and precision"
    if (beyond := np.mean(distances_mm > lengths_mm / 2 + tof_ps * MM_PER_PS)) > 0.75:
        return f"they put {beyond:.0%} of the decays beyond the detectors; check their unit"
    return None


def _off_axis_mm(events: Events) -> np.ndarray:
    return abs(line_coordinates(events.hits, Geometry(1, 1.0))[1] - 0.5)


def _better_fit(events: Events, tof_ps: float, detectors: Sequence[Detector]) -> str | None:
    """Fit one transaxial image to the events, and again with their times reversed or blurrier.

    A smooth object hardly shows the resolution, so only a compact one can contradict it.
    """
    steps = events.hits[:, 1] - events.hits[:, 0]
    events = events[abs(steps[:, 2]) < 0.5 * np.hypot(*steps[:, :2].T)]
    if len(events) < LEAST_EVENTS:
        return None
    events = replace(events, hits=events.hits * [1, 1, 0])
    radius_mm = np.quantile(_off_axis_mm(events), 0.99) * 1.2 + tof_ps * MM_PER_PS
    geometry = Geometry(FIT_PIXELS, 2 * radius_mm / FIT_PIXELS, FIT_PIXELS)
    binning = choose_binning(geometry, tof_ps)[1]
    live = torch.from_numpy(live_lines(detectors, geometry).mean((1, 3), dtype=np.float32))
    reverse = replace(events, offsets_mm=-events.offsets_mm)
    stated, backwards, blurrier = (
        _log_likelihood(each, VolumeProjector(geometry, replace(binning, tof_ps=fwhm)), live)
        for each, fwhm in [(events, tof_ps), (reverse, tof_ps), (events, BLURRIER * tof_ps)]
    )
    chance = 1.5 / sqrt(len(events))
    if blurrier > max(stated + BLURRIER_GAIN + chance, backwards):
        return f"they fit {BLURRIER * tof_ps:.0f} ps better; check the scenario's tof_ps"
    if backwards > stated + REVERSED_GAIN + chance:
        return "they fit better reversed, as if each time belonged to the other photon"
    return None


def _log_likelihood(events: Events, project: VolumeProjector, live: torch.Tensor) -> float:
    """Return an event's mean log-likelihood under its MLEM image, less that of a random.

    `live` is the share of each (views, bins) that meets the detectors.
    """
    counts = torch.zeros(1, *project.data_shape)
    add_events(counts.numpy(), events, project.geometry, project.binning)
    randoms = RANDOMS * len(events) / (live.sum() * project.binning.time_bins)
    image = mlem(
        counts, project, FIT_ITERATIONS, factors=live, background=randoms * live, momentum=True
    )
    return float((counts * (live > 0) * (project(image) / randoms).log1p()).sum()) / len(events)
