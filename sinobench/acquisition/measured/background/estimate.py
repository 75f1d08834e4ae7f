"""Estimating scatter and randoms from a binned scan, its attenuation image and its scanner.

A quick reconstruction and a scatter simulation of its image take turns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from sinobench.acquisition.measured.background.coarse import CoarseScan, total
from sinobench.acquisition.measured.background.compton import compton_table
from sinobench.acquisition.measured.background.detector_grid import DetectorGrid
from sinobench.acquisition.measured.background.levels import (
    fit_randoms,
    randoms_are_real,
    scatter_scale,
    view_efficiencies,
)
from sinobench.acquisition.measured.background.single_scatter import Scatter, simulate_scatter
from sinobench.acquisition.measured.corrections import survival
from sinobench.acquisition.measured.stacks import Beyond, measured_total
from sinobench.contract.scan import Scan
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import DeadBlocks, Detector

ROUNDS = 3
RING_PER_FIELD = 4 / 3  # the diameter of a scanner that is not described


@dataclass(frozen=True, eq=False)
class Corrected:
    """A scan with its estimated background, and the shares of its measured counts in that.

    Attributes:
        scale: The factor on the simulated scatter. It is 1 unless the counts contradict that,
            and 0 if they show no scatter.
    """

    scan: Scan
    scatter_fraction: float
    randoms_fraction: float
    scale: float


@dataclass(frozen=True, eq=False)
class _Model:
    """A coarse image, the voxels that it may fill, and its scatter, which includes the scale."""

    image: np.ndarray
    support: np.ndarray
    scatter: Scatter
    scale: float = 1.0
    has_randoms: bool = False

    def counts(self, scan: CoarseScan) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected trues and scatter."""
        layout = scan.projector.geometry, scan.projector.binning, len(self.image)
        trues = scan.factors * scan.project(self.image)
        return trues, scan.sensitivity * self.scatter.on_bins(*layout)


def with_background(
    scans: Sequence[Scan],
    scenario: Scenario,
    slice_mm: float,
    max_dz_mm: float = inf,
    beyond: Beyond | None = None,
) -> list[Corrected]:
    """Estimate the scatter from the first scan, and add it and the randoms to each background.

    Args:
        scans: One bed position on the CPU, binned in one or more ways, the richest first. Each
            has an `attenuation` image that its factors include. A background that a scan has
            already is taken as its randoms.
        scenario: Gives the detectors and their energy settings.
        slice_mm: The slices' spacing. Together they are as long as the detectors.
        max_dz_mm: How far apart along the axis a line's ends may be; 0 for direct planes.
        beyond: The patient outside the scanner, who adds scatter too.
    """
    model, results = None, []
    grid = DetectorGrid.on(_surface(scenario, scans[0]), len(scans[0]) * slice_mm, max_dz_mm)
    for scan in scans:
        sensitivity = _sensitivity(scan)
        coarse = CoarseScan.of(scan, sensitivity, slice_mm)
        model = model or _estimate(coarse, grid, scenario, beyond)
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
    values = values.clip(min=1e-30)
    return np.divide(scan.factors.numpy(), values, out=values)


def _estimate(
    scan: CoarseScan, grid: DetectorGrid, scenario: Scenario, beyond: Beyond | None
) -> _Model:
    compton = compton_table(scenario.energy_window_kev, scenario.energy_resolution)
    image, scatter, randoms = None, np.zeros_like(scan.counts), 0.0
    for _ in range(ROUNDS):
        image = scan.reconstruct(scatter + randoms * scan.sensitivity, image)
        support = scan.support(image)
        tails, patient = scan.tails(support), scan.patient(image * support, beyond)
        simulated = simulate_scatter(patient, grid, compton, scan.projector.binning)
        model = _Model(image * support, support, simulated)
        trues, scatter = model.counts(scan)
        randoms = fit_randoms(scan, tails, trues + scatter)
        # The image may still hold scatter. This share of it, with its own, gives the counts.
        share = scan.unexplained(randoms) / (total(trues) + total(scatter) or 1)
        scatter *= share
    smooth = share * scan.factors * scan.project(gaussian_filter(model.image, 1))
    gains = view_efficiencies(scan, smooth + scatter + randoms * scan.sensitivity + scan.known)
    scan = replace(scan, factors=gains * scan.factors, sensitivity=gains * scan.sensitivity)
    smooth, trues, scatter = gains * smooth, gains * trues, gains * scatter
    scale = scatter_scale(scan, smooth, scatter, randoms)
    scatter *= scale
    has_randoms = randoms_are_real(scan, smooth, scatter, fit_randoms(scan, tails, trues + scatter))
    if not has_randoms:
        share *= scan.unexplained(0) / (scan.unexplained(randoms) or 1)
    scaled = replace(simulated, table=simulated.table * (share * scale))
    return replace(model, scatter=scaled, scale=scale, has_randoms=has_randoms)


def _corrected(scan: Scan, sensitivity: np.ndarray, coarse: CoarseScan, model: _Model) -> Corrected:
    """Each scan has its own level of randoms, which depends on the times that its bins hold."""
    geometry, randoms = scan.projector.geometry, 0.0
    if model.has_randoms:
        randoms = fit_randoms(coarse, coarse.tails(model.support), np.add(*model.counts(coarse)))
        randoms *= coarse.projector.geometry.pixel_mm / geometry.pixel_mm
    background = torch.from_numpy(
        model.scatter.on_bins(geometry, scan.projector.binning, len(scan))
    )
    scattered = measured_total(background.mul_(torch.from_numpy(sensitivity)), scan)
    background.add_(torch.from_numpy(sensitivity), alpha=randoms).add_(scan.background)
    others = measured_total(background, scan) - scattered
    prompts, scan = total(coarse.counts) or 1, replace(scan, background=background)
    return Corrected(scan, scattered / prompts, others / prompts, model.scale)
