"""Estimating scatter and randoms from a binned scan, its attenuation image and its scanner.

A quick reconstruction, a scatter simulation of that image and a fit to the tails take turns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import torch

from sinobench.acquisition.measured.background.coarse import CoarseScan
from sinobench.acquisition.measured.background.compton import compton_table
from sinobench.acquisition.measured.background.detector_grid import DetectorGrid
from sinobench.acquisition.measured.background.single_scatter import Scatter, simulate_scatter
from sinobench.acquisition.measured.background.tail_fit import Levels, fit_tails
from sinobench.acquisition.measured.corrections import survival
from sinobench.acquisition.measured.stacks import measured_total
from sinobench.contract.scan import Scan
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import DeadBlocks, Detector

ROUNDS = 3
RING_PER_FIELD = 4 / 3  # the diameter of a scanner that is not described


@dataclass(frozen=True, eq=False)
class Corrected:
    """A scan with its estimated background, and the shares of its measured counts in that.

    Attributes:
        scale: The mean ratio of the fitted scatter to the simulated one. It is 0 if the counts
            show no scatter, and None if too few bins miss the body to fit it.
    """

    scan: Scan
    scatter_fraction: float
    randoms_fraction: float
    scale: float | None


@dataclass(frozen=True, eq=False)
class _Model:
    """A coarse image, the voxels that it may fill, its scatter and the fitted levels."""

    image: np.ndarray
    support: np.ndarray
    scatter: Scatter
    levels: Levels


def with_background(
    scans: Sequence[Scan], scenario: Scenario, slice_mm: float, max_dz_mm: float = inf
) -> list[Corrected]:
    """Estimate the scatter from the first scan, and add it and the randoms to each background.

    Args:
        scans: One bed position on the CPU, binned in one or more ways, the richest first. Each
            has an `attenuation` image that its factors include. A background that a scan has
            already is taken as its randoms.
        scenario: Gives the detectors and their energy settings.
        slice_mm: The slices' spacing. Together they are as long as the detectors.
        max_dz_mm: How far apart along the axis a line's ends may be; 0 for direct planes.
    """
    length_mm, model, results = len(scans[0]) * slice_mm, None, []
    grid = DetectorGrid.on(_surface(scenario, scans[0]), length_mm, max_dz_mm)
    for scan in scans:
        sensitivity = _sensitivity(scan)
        coarse = CoarseScan.of(scan, sensitivity, slice_mm)
        if model is None:
            model = _estimate(coarse, grid, scenario, scan.noisy)
        else:  # randoms depend on the range of times that the bins hold
            tails = coarse.tails(model.support)
            counts = _expected(coarse, model.image, model.scatter)
            levels = fit_tails(coarse, tails, *counts, length_mm, scan.noisy, model.levels)
            model = replace(model, levels=levels)
        results.append(_corrected(scan, sensitivity, coarse, model))
    return results


def _surface(scenario: Scenario, scan: Scan) -> Detector:
    if any(isinstance(part, Detector) for part in scenario.missing):
        return scenario.detector
    geometry = scan.projector.geometry
    return DeadBlocks(max(10, RING_PER_FIELD * geometry.bins * geometry.pixel_mm), 360)


def _sensitivity(scan: Scan) -> np.ndarray:
    """Return the factors without attenuation."""
    assert scan.attenuation is not None
    values = survival(scan.attenuation.numpy(), scan.projector.geometry, scan.projector.binning)
    return scan.factors.numpy() / values.clip(min=1e-30)


def _estimate(coarse: CoarseScan, grid: DetectorGrid, scenario: Scenario, noisy: bool) -> _Model:
    compton = compton_table(scenario.energy_window_kev, scenario.energy_resolution)
    pixel_mm, binning = coarse.projector.geometry.pixel_mm, coarse.projector.binning
    image = coarse.reconstruct(0.0, None)
    support = coarse.support(image)
    tails, unexplained = coarse.tails(support), max(_sum(coarse.counts) - _sum(coarse.known), 0)
    randoms = 0.0
    for turn in range(ROUNDS):
        image = image * support
        scatter = simulate_scatter(image, coarse.per_mm, pixel_mm, grid, compton, binning)
        trues, scattered = _expected(coarse, image, scatter)
        # The image may still hold scatter. This much of it gives the counts with its own scatter.
        share = max(unexplained - randoms, 0) / (_sum(trues) + _sum(scattered) or 1)
        scatter = replace(scatter, table=scatter.table * share)
        scattered *= share
        levels = fit_tails(coarse, tails, trues, scattered, grid.rings_mm[-1], noisy)
        if turn + 1 < ROUNDS:
            randoms = levels.randoms * _sum(coarse.sensitivity)
            estimated = levels.scaled(scattered) + levels.randoms * coarse.sensitivity
            image = coarse.reconstruct(estimated, image)
    return _Model(image, support, scatter, levels)


def _expected(
    coarse: CoarseScan, image: np.ndarray, scatter: Scatter
) -> tuple[np.ndarray, np.ndarray]:
    """Return the trues and the simulated scatter, in counts."""
    layout = coarse.projector.geometry, coarse.projector.binning, len(image)
    return coarse.factors * coarse.project(image), coarse.sensitivity * scatter.on_bins(*layout)


def _corrected(scan: Scan, sensitivity: np.ndarray, coarse: CoarseScan, model: _Model) -> Corrected:
    geometry, levels = scan.projector.geometry, model.levels
    values = levels.scaled(model.scatter.on_bins(geometry, scan.projector.binning, len(scan)))
    values *= sensitivity
    background = torch.from_numpy(values)
    prompts, scattered = measured_total(scan.sinogram, scan) or 1, measured_total(background, scan)
    randoms = levels.randoms * coarse.projector.geometry.pixel_mm / geometry.pixel_mm
    background.add_(torch.from_numpy(sensitivity), alpha=randoms).add_(scan.background)
    others = measured_total(background, scan) - scattered
    scan = replace(scan, background=background)
    return Corrected(scan, scattered / prompts, others / prompts, levels.mean_scale)


def _sum(values: np.ndarray) -> float:
    return float(values.sum(dtype=float))
