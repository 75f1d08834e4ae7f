"""Encoding sinograms as latents, for the paper's model and the compact one."""

import math
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

import sinobench
from sinobench_learned.network import NATIVE, coarsening
from sinobench_learned.sd_control.hint import Hint
from sinobench_learned.slabs import Slabs

PATCH = 4
MARGIN_DEGREES = 6


class Condition(NamedTuple):
    """The networks' inputs from a scan.

    Attributes:
        hint: The ControlNet's input.
        extra: Channels, if any, appended to the noisy latent.
        unknown: Shaped like the latent: 1 where it is generated, else 0.
    """

    hint: Tensor
    extra: Tensor
    unknown: Tensor


class Codec(Protocol):
    """Maps the line integrals of `project`, (slices, views, bins), to a scan's latents and back."""

    project: sinobench.Projector
    condition: Condition

    def encode(self, integrals: Tensor) -> Tensor: ...

    def decode(self, latent: Tensor) -> Tensor: ...


class VaeCodec:
    """As in the paper, a VAE encodes the complete sinogram, and the hint is the measured one.

    Sinograms are first enlarged to a square, which reduces the VAE's error.
    """

    def __init__(self, scan: sinobench.Scan, vae: Any, least_side: int) -> None:
        self.vae, self.project, self.shape = vae, scan.projector, scan.sinogram.shape[1:]
        measured = (scan.corrected(scan.sinogram) * scan.mask).clamp(min=0)
        self.scale = 1.2 * measured.amax((1, 2), keepdim=True)  # the gap may hold the peak
        shrink = 2 ** (len(vae.config.block_out_channels) - 1)
        self.side = _round_up(max(least_side, *self.shape), shrink)
        side = self.side // shrink
        unknown = measured.new_ones((len(scan), vae.config.latent_channels, side, side))
        self.condition = Condition(self._rgb(measured), unknown[:, :0], unknown)

    def encode(self, integrals: Tensor) -> Tensor:
        images = (2 * self._rgb(integrals) - 1).split(8)
        latents = [self.vae.encode(part).latent_dist.mode() for part in images]
        return torch.cat(latents) * self.vae.config.scaling_factor

    def decode(self, latent: Tensor) -> Tensor:
        latents = (latent / self.vae.config.scaling_factor).split(8)
        grey = torch.cat([self.vae.decode(part).sample.mean(1, keepdim=True) for part in latents])
        return (_resize(grey, self.shape)[:, 0] + 1) / 2 * self.scale

    def _rgb(self, integrals: Tensor) -> Tensor:
        grey = (integrals / self.scale.clamp(min=1e-30))[:, None]
        return _resize(grey, (self.side, self.side)).expand(-1, 3, -1, -1)


class ResidualCodec:
    """The latent is the error of the hint's direct planes, where they are missing.

    Only the views around the gap are kept, continued past 180 degrees to flank it on both sides.
    They are resampled to the native grid and rearranged into patches of 4 x 4 bins. A `volumetric`
    model also sees the adjacent planes, and whether the scan has timing.
    """

    def __init__(self, scan: sinobench.Scan, volumetric: bool = False) -> None:
        self.hint = Hint.of_volume(scan) if volumetric else Hint.of_slices(scan)
        self.project, self.prior = self.hint.project, self.hint.prior
        geometry = self.project.geometry
        self.views, self.inside = _window(~self.hint.missing)
        self.size = (
            _round_up(self.views.shape[1] * NATIVE.views / geometry.views - 4, 4 * PATCH),
            _round_up(geometry.bins / coarsening(geometry), 4 * PATCH),
        )
        prior, missing = self._crop(self.prior), self._crop(self.hint.missing.float())
        detail = sinobench.ramp_filter(prior)
        self.scale = 2 * _rms(detail)
        divisor = self.scale.clamp(min=1e-30)
        misfit = torch.asinh(4 * self._crop(self.hint.misfit) / divisor)
        own = [prior / _rms(prior).clamp(min=1e-30), 2 * detail / divisor, misfit, missing]
        hint = F.pixel_unshuffle(torch.cat(own, 1), PATCH)
        extra = [hint[:, PATCH**2 :]]
        if volumetric:
            others = torch.cat(Slabs(scan).neighbours(detail), 1)
            timed = bool(scan.projector.binning and scan.projector.binning.tof_ps)
            extra += [
                F.pixel_unshuffle(torch.asinh(4 * (others - detail) / divisor).clamp(-5, 5), PATCH),
                torch.full_like(hint[:, :1], timed),
            ]
        unknown = F.pixel_unshuffle((missing > 0.01).float(), PATCH)
        self.condition = Condition(hint, torch.cat(extra, 1), unknown)

    def encode(self, integrals: Tensor) -> Tensor:
        residual = self._crop(integrals - self.prior) / self.scale.clamp(min=1e-30)
        return F.pixel_unshuffle(residual, PATCH) * self.condition.unknown

    def decode(self, latent: Tensor) -> Tensor:
        residual = F.pixel_shuffle(latent, PATCH) * self.scale
        window = _resize(residual, (self.views.shape[1], self.prior.shape[2]))[:, 0] * self.inside
        turn = torch.zeros_like(self.prior).repeat(1, 2, 1)
        first, second = turn.scatter_add_(1, self.views.expand_as(window), window).chunk(2, dim=1)
        return self.prior + first + sinobench.mirror(second)

    def _crop(self, sinogram: Tensor) -> Tensor:
        window = sinobench.full_turn(sinogram).take_along_dim(self.views, dim=1)
        return _resize(window[:, None], self.size)


def _window(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the views of a full turn that cover each gap and a margin, as (slices, height, 1).

    Also return a mask of those to write back, which takes no view of the half turn twice.
    """
    views = mask.shape[1]
    index = torch.arange(2 * views, device=mask.device)
    incomplete = (~mask.all(2)).repeat(1, 2)
    run_length = index - (index * incomplete).cummax(1).values
    longest, end = run_length[:, views:].max(1)  # the gap starts where the longest run ends
    span = (views - longest).clamp(min=1)[:, None]
    degrees = _round_up(int(span.max()) * 180 / views + 2 * MARGIN_DEGREES, 4 * PATCH)
    height = math.ceil(degrees * views / 180)
    offset = torch.arange(height, device=mask.device) - (height - span) // 2
    inside = (offset >= 0) & (offset < span)
    return ((end[:, None] + 1 + offset) % (2 * views))[..., None], inside[..., None]


def _resize(images: Tensor, size: tuple[int, ...]) -> Tensor:
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bicubic", antialias=True)


def _round_up(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


def _rms(images: Tensor) -> Tensor:
    return images.square().mean((1, 2, 3), keepdim=True).sqrt()
