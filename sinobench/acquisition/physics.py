"""The factors and background of a scan: attenuation, acceptance, scatter and the count level."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf

import numpy as np
import torch
from torch import Tensor

from sinobench.acquisition.subject import Subject
from sinobench.scanners.acceptance import axial_acceptance
from sinobench.scanners.cells import closed_acceptance
from sinobench.scanners.scenario import STANDARD_LENGTH_MM, STANDARD_RING, Scenario
from sinobench.scanners.shapes import Detector
from sinobench.tomography.binning import Binning
from sinobench.tomography.geometry import Geometry, Slab
from sinobench.tomography.projector import Projector
from sinobench.tomography.stacks import multiply_over, stacked
from sinobench.tomography.volume_projector import VolumeProjector

SCATTER_SIGMA_MM = 60.0  # across the bins
SCATTER_DEPTH_MM = 110.0  # the sigma of its profile along the time bins
RANDOMS = 0.15  # the flat part of the background, where scatter behind a thick body is 1
NOISE_FLOOR_COUNTS = 1e10  # in the mean slice of a scenario without counts
STANDARD_SLICES = 48
SLICES_AT_ONCE = 64

Picks = Sequence[tuple[Subject, np.ndarray]]
"""Some subjects, each with the indices of some of its slices."""


@dataclass(frozen=True, eq=False)
class Physics:
    """What turns line integrals into the closed scanner's counts.

    Attributes:
        factors: As in `Scan`.
        background: As in `Scan`.
        count_unit: What one count adds to a bin; 1 unless the data are line integrals, and 0 if
            they are exact. It broadcasts against the sinogram.
    """

    factors: Tensor
    background: Tensor
    count_unit: Tensor


def projector(scenario: Scenario, device: torch.device, timed: bool, fine: bool) -> Projector:
    """Return the scenario's projector, with or without timing. A `fine` one is the simulation's."""
    settings = device, scenario.oversample if fine else 1, scenario.blur_mm
    if binned := scenario.binned(timed):
        return VolumeProjector(binned[0], binned[1], *settings)
    return Projector(scenario.geometry, *settings)


def physics(picks: Picks, scenario: Scenario, timed: bool = True) -> Physics:
    """Compute some slices' factors and background. In 3D they are those of one bed position.

    What all slices share, such as the attenuation of a study without a CT, is stored once.
    """
    project = projector(scenario, picks[0][0].device, timed, fine=True)
    shape = sum(len(part) for _, part in picks), *project.data_shape
    survival, scatter = _survival_and_scatter(picks, scenario, project)
    totals = torch.cat([_mean_totals(each, scenario).expand(len(part), 3) for each, part in picks])
    totals = totals[:1] if len(picks) == 1 else totals
    by_slice = totals.T.reshape(3, -1, *[1] * len(project.data_shape))
    mean_trues, mean_background, dose = by_slice

    gain, count_unit = torch.ones_like(dose), torch.ones_like(dose)
    if scenario.counts is None:
        count_unit = dose / NOISE_FLOOR_COUNTS
    elif scenario.counts == inf:
        count_unit = torch.zeros_like(dose)
    else:
        gain = scenario.counts / dose
    if isinstance(bed := scenario.grid, Slab) and len(picks[0][0].activity) > bed.slices:
        gain = gain / 2  # each slice lies in two bed positions, which share its time

    gain = gain * (scenario.geometry.views / project.geometry.views)
    odds = scenario.background / (1 - scenario.background)
    level = gain * odds * mean_trues / mean_background
    factors, scatter = multiply_over(survival, gain), multiply_over(scatter, level)
    randoms = RANDOMS * level
    if isinstance(project, VolumeProjector) and project.binning.tof_ps:
        factors, randoms = project.to_time_bins(factors), randoms / project.binning.time_bins
        scatter = multiply_over(project.to_time_bins(scatter), _scatter_in_time(project))
    stacks = [factors, scatter.add_(randoms)]
    if scenario.length_mm:
        assert isinstance(bed, Slab) and isinstance(project, VolumeProjector)
        bins = project.geometry, project.binning, bed.slices
        shares = _acceptance(scenario.detector, *bins, project.device)
        stacks = [multiply_over(stack, shares) for stack in stacks]
    return Physics(stacks[0].expand(shape), stacks[1].expand(shape), count_unit)


def same_in_all_slices(subject: Subject, scenario: Scenario) -> bool:
    """Whether attenuation and scatter do not depend on which of the subject's slices are taken."""
    return subject.volume.attenuation is None or not (scenario.attenuation or scenario.background)


def _survival_and_scatter(
    picks: Picks, scenario: Scenario, project: Projector
) -> tuple[Tensor, Tensor]:
    """Return each untimed line's survival and share of scatter, broadcastable to the sinogram."""
    survival = torch.ones((1, *[1] * len(project.data_shape)), device=project.device).float()
    scatter = 0 * survival
    if not (scenario.attenuation or scenario.background):
        return survival, scatter
    if len(picks) == 1 and same_in_all_slices(picks[0][0], scenario) and not project.oblique:
        picks = [(subject, part[:1]) for subject, part in picks]
    lines = project.untimed() if isinstance(project, VolumeProjector) else project
    integrals = lines(stacked([subject.attenuation(part) for subject, part in picks]))
    through = integrals.mul_(-project.geometry.pixel_mm).exp_()
    if scenario.background:
        # The shape does not depend on the activity, so it tells nothing about the gap.
        s = torch.arange(through.shape[-1], device=through.device) * project.geometry.pixel_mm
        blur = torch.softmax(-0.5 * ((s[:, None] - s) / SCATTER_SIGMA_MM) ** 2, dim=0).float()
        scatter = torch.empty_like(through)
        for out, plane in zip(scatter, through, strict=True):
            out.copy_((1 - plane) @ blur)
    return through if scenario.attenuation else survival, scatter


def _scatter_in_time(project: VolumeProjector) -> Tensor:
    depth = torch.tensor(project.binning.depths_mm, dtype=torch.float32, device=project.device)
    return torch.softmax(-0.5 * (depth / SCATTER_DEPTH_MM) ** 2, dim=0)[:, None, None]


@lru_cache(maxsize=4)
def _acceptance(
    detector: Detector, geometry: Geometry, binning: Binning, slices: int, device: torch.device
) -> Tensor:
    """Return the closed scanner's acceptance in each bin, relative to one 2D view's."""
    shares = closed_acceptance(detector, geometry, binning, slices)
    return torch.from_numpy(shares).mul_(geometry.views).to(device)


def _mean_totals(subject: Subject, scenario: Scenario) -> Tensor:
    """Return the mean active slice's 2D trues and background at unit gain, and its dose.

    The dose is what `counts` is compared with: the trues again, or in 3D those of the standard
    cylinder in a slice of the standard thickness.
    """
    key = "totals", scenario.attenuation, scenario.background > 0, scenario.oversample
    if key not in subject.shared:
        geometry, weights = scenario.geometry, torch.ones((), device=subject.device)
        if isinstance(grid := scenario.grid, Slab):
            weights = _standard_acceptance(geometry).to(subject.device)
            weights = weights * STANDARD_LENGTH_MM / STANDARD_SLICES / grid.slice_mm
        project, totals = Projector(geometry, subject.device, scenario.oversample), []
        for part, activity in _calibration_slices(subject, scenario):
            survival, scatter = _survival_and_scatter([(subject, part)], scenario, project)
            trues = project(activity).mul_(survival)
            stacks = trues, (scatter + RANDOMS).expand_as(trues), trues * weights
            totals.append(torch.stack([stack.sum((1, 2)) for stack in stacks], dim=1))
        subject.shared[key] = torch.cat(totals).mean(0)
    return subject.shared[key]


def _calibration_slices(
    subject: Subject, scenario: Scenario
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield the active slices' indices and activity, in chunks.

    If all are attenuated alike, their mean activity gives the same totals with one projection.
    """
    active = subject.active
    if same_in_all_slices(subject, scenario):
        weights = subject.activity.new_zeros(len(subject.activity))
        weights[active] = 1 / len(active)
        yield active[:1], torch.tensordot(weights, subject.activity, 1)[None].to(subject.device)
    else:
        for part in np.split(active, range(SLICES_AT_ONCE, len(active), SLICES_AT_ONCE)):
            yield part, subject.slices(part)


def _standard_acceptance(geometry: Geometry) -> Tensor:
    """Return the standard cylinder's acceptance in each bin, averaged along its length."""
    shares = axial_acceptance(STANDARD_RING, geometry, STANDARD_LENGTH_MM, STANDARD_SLICES, inf)
    return torch.from_numpy(shares[:, 0].mean(0))
