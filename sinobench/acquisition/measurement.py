"""Drawing scans from the expected counts of some slices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from sinobench.acquisition.acquisition import Truth
from sinobench.acquisition.noise import poisson, seed_from
from sinobench.acquisition.physics import Physics, Picks, physics, projector, same_in_all_slices
from sinobench.acquisition.rebinning import single_slice_rebin
from sinobench.contract.scan import Scan, fully_measured
from sinobench.scanners.cells import live_share
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.projector import Projector
from sinobench.tomography.stacks import multiply_over, stacked


class Measurement:
    """The model of some slices' measurement, from which any number of scans can be drawn.

    Args:
        lines: The mask of 2D bins: one (views, bins) for all slices, or one for each.
        rebinned: Whether the data are 2D sinograms: untimed, and in 3D after single-slice
            rebinning.
    """

    def __init__(self, picks: Picks, scenario: Scenario, lines: np.ndarray, rebinned: bool) -> None:
        self.picks, self.scenario, self.lines, self.rebinned = picks, scenario, lines, rebinned
        device = picks[0][0].device
        self.projector = (
            Projector(scenario.geometry, device, blur_mm=scenario.blur_mm)
            if rebinned
            else projector(scenario, device, timed=True, fine=False)
        )
        self.share = self._live_share() if scenario.tof_ps and not rebinned else None
        model = physics(picks, scenario, timed=not rebinned)
        stacks = [model.factors, model.background]
        if self.share is not None:
            kept = self.share.where(self.share > 0, 1)  # a missing bin keeps the closed scanner's
            stacks = [multiply_over(stack, kept) for stack in stacks]
        self._factors, count_unit = stacks[0], model.count_unit  # before any rebinning
        if rebinned and scenario.length_mm:
            stacks = [self._rebin(stacks[0], slant=True), self._rebin(stacks[1])]
            count_unit = count_unit[:, 0, 0]
        self.model = Physics(stacks[0], stacks[1], count_unit)

    def move_to(self, slices: np.ndarray, lines: np.ndarray) -> bool:
        """Switch to other slices of its one subject, and to another gap. Return whether it could.

        It cannot if the factors would change, which they do with a CT and in timed bins.
        """
        ((subject, own),) = self.picks
        if self.share is not None and not np.array_equal(lines, self.lines):
            return False
        if not np.array_equal(slices, own):
            if len(slices) != len(own) or not same_in_all_slices(subject, self.scenario):
                return False
            self.picks = [(subject, slices)]
            vars(self).pop("_expected", None)
        self.lines = lines
        return True

    def draw(
        self, seeds: Sequence[int], noise: int = 0, added: Tensor | None = None
    ) -> tuple[Scan, Truth]:
        """Draw the counts of realisation number `noise`, with a seed for each slice.

        `added` is more activity, whose counts join those that would be drawn without it.
        """
        expected, device = self._expected, self.projector.device
        counts = self._counts(expected, seeds, "noise", noise)
        if added is not None:
            extra = self._trues(added)
            counts = counts + self._counts(extra, seeds, "probe noise", noise)
            expected = expected + extra
        mask = self._mask()
        z_mm = np.concatenate([part * subject.volume.voxel_mm[0] for subject, part in self.picks])
        scan = Scan(
            sinogram=counts.where(mask, 0),
            mask=mask.expand_as(counts),
            projector=self.projector,
            factors=self.model.factors,
            background=self.model.background,
            positions_mm=torch.from_numpy(z_mm).float().to(device),
            seeds=tuple(_seed(seed, "method", noise) for seed in seeds),
            iterations=self.scenario.iterations,
            noisy=self.scenario.noisy,
            attenuation=self._attenuation(),
        )
        subject, part = self.picks[0]
        subject = subject if part is subject.scored else replace(subject, scored=part)
        closed = partial(self._closed, scan, expected, counts, seeds, noise)
        return scan, Truth(subject, expected, counts, None if self.share is None else closed)

    @cached_property
    def _expected(self) -> Tensor:
        activity = stacked([subject.slices(part) for subject, part in self.picks])
        return self._trues(activity).add_(self.model.background)

    def _trues(self, activity: Tensor) -> Tensor:
        project = projector(self.scenario, self.projector.device, not self.rebinned, fine=True)
        trues = project(activity).mul_(self._factors)
        return trues if trues.ndim == self.model.factors.ndim else self._rebin(trues)

    def _live_share(self) -> Tensor:
        """A timed bin holds a range of directions. Return the share of them that is measured."""
        project = self.projector
        assert project.binning
        masks = self.lines.reshape(-1, *self.lines.shape[-2:])
        masks = masks[:1] if (masks == masks[:1]).all() else masks
        shares = np.stack([live_share(each, project.geometry, project.binning) for each in masks])
        return torch.from_numpy(shares).to(project.device)[:, None]

    def _closed(
        self, scan: Scan, expected: Tensor, counts: Tensor, seeds: Sequence[int], noise: int
    ) -> Scan:
        """Return the closed scanner's scan: each partly measured bin gets its missing counts."""
        assert self.share is not None
        gain = (1 / self.share).where(self.share > 0, 1)
        rest = self._counts(expected * (gain - 1), seeds, "closing noise", noise)
        scan = replace(scan, factors=scan.factors * gain, background=scan.background * gain)
        return fully_measured(scan, rest.add_(counts))

    def _mask(self) -> Tensor:
        mask = torch.from_numpy(self.lines).to(self.projector.device)
        if not self.projector.binning:
            return mask
        mask = mask[..., None, None, :, :] if self.share is None else self.share > 0
        return mask | (self.model.factors == 0)  # a bin that the closed scanner lacks is no gap

    def _attenuation(self) -> Tensor | None:
        if any(subject.volume.attenuation is None for subject, _ in self.picks):
            return None
        return stacked([subject.attenuation(part) for subject, part in self.picks])

    def _rebin(self, values: Tensor, slant: bool = False) -> Tensor:
        """With `slant`, weigh each tilt by 1 / cos(tilt), the extra length of its lines."""
        binned = self.scenario.binned(timed=False)
        assert binned
        weights = np.hypot(1, binned[1].slopes()) if slant else np.ones(binned[1].tilts)
        return single_slice_rebin(values, self.scenario.detector, *binned, weights)

    def _counts(self, expected: Tensor, seeds: Sequence[int], name: str, noise: int) -> Tensor:
        unit, seeds = self.model.count_unit, [_seed(seed, name, noise) for seed in seeds]
        if self.scenario.noisy:
            return poisson(expected, seeds)
        return poisson(expected / unit, seeds).mul_(unit) if unit.all() else expected


def _seed(seed: int, name: str, noise: int) -> int:
    return seed_from(seed, name, noise) if noise else seed_from(seed, name)
