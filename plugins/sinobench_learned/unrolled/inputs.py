"""What the stages are given of one scan."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import sinobench
from sinobench_learned.network import NATIVE
from sinobench_learned.slabs import FARTHEST_MM, Slabs, envelope
from sinobench_learned.unrolled.data_steps import SinogramSteps, VolumeSteps

TYPICAL_AREA = 2500  # pixels; dividing a slice's total by it brings soft tissue near 1
MAX_PEAK = 30  # caps a hot focus after that scaling
AIR_LEVEL = 0.08  # of the level of the hottest organs
MARGIN = 2  # pixels around the body


class Mirror(NamedTuple):
    """A reflection: of left and right, of front and back, and of head and feet."""

    x: bool = False
    y: bool = False
    z: bool = False

    def __call__(self, images: Tensor) -> Tensor:
        """Reflect (slices, ..., rows, columns). Doing so twice restores them."""
        images = sinobench.mirror(images, -1) if self.x else images
        images = sinobench.mirror(images, -2) if self.y else images
        return images.flip(0) if self.z else images


class Inputs:
    """A scan and its start image, as (slices, channels, rows, columns) in units of `scale`.

    A `volumetric` network sees neighbouring slices and the CT, and works only in the `window`
    that holds the activity. Any other sees each slice alone and whole.
    """

    def __init__(self, scan: sinobench.Scan, start: Tensor, volumetric: bool) -> None:
        self.scan, self.volumetric, self.slabs = scan, volumetric, Slabs(scan)
        self.depth = self.slabs.depth if volumetric else 1
        level = torch.maximum(start.sum((1, 2)) / TYPICAL_AREA, start.amax((1, 2)) / MAX_PEAK)
        levels = level.view(-1, self.depth)
        self.scale = envelope(levels.maximum(0.01 * levels.amax(1, keepdim=True))).view(-1, 1, 1)
        divisor = self.scale.where(self.scale > 0, 1)
        self.start = (start / divisor)[:, None]
        self.steps = (VolumeSteps if scan.projector.binning else SinogramSteps)(
            scan, start, divisor
        )
        self.window = _window(self.start) if volumetric else (slice(0, start.shape[-1]),) * 2
        # With very few counts the plain step is mostly noise, and would make the stages diverge.
        calm = (1 + self.crop(self.steps.variance) / 200).rsqrt()
        self._gains = torch.cat([torch.ones_like(calm), calm], dim=1)
        self._limit = 2 + F.max_pool2d(self.crop(self.start), 3, 1, 1)

    def updates(self, image: Tensor) -> Tensor:
        """Return the two steps from an image towards the data, in the window."""
        steps = self.crop(self.steps(image))
        return (steps * self._gains).clamp(-self._limit, self._limit) if self.volumetric else steps

    def crop(self, images: Tensor) -> Tensor:
        """Cut out the window, and pad it with zeros where it leaves the grid."""
        return F.pad(images, self._borders(-1))

    def paste(self, images: Tensor) -> Tensor:
        """Put the window back on the grid, with zeros around it."""
        return F.pad(images, self._borders(1))

    def maps(self, mirror: Mirror) -> Tensor:
        """Return 4 channels of each pixel's angular coverage and noise."""
        coverage, variance = self.steps.coverage, self.steps.variance
        sign = coverage.new_tensor([1, 1, -1 if mirror.x != mirror.y else 1])[:, None, None]
        return mirror(self.crop(torch.cat([coverage * sign, variance.log1p() / 3], dim=1)))

    def setting(self, mirror: Mirror) -> Tensor:
        """Return 6 channels that tell count levels, grids and kinds of data apart."""
        scan, noise = self.scan, self.crop(self.steps.variance).add(1e-4).log() / 10
        pixel_mm, binning = scan.projector.geometry.pixel_mm, scan.projector.binning
        facts = [
            (self.slabs.spacing_mm.clamp(1.5, FARTHEST_MM) / NATIVE.pixel_mm).log(),
            math.log(max(0.4, min(1.5, pixel_mm / NATIVE.pixel_mm))),
            min(1.5, 3 * pixel_mm / binning.sigma_mm) if binning and binning.tof_ps else 0,
            scan.projector.oblique,
            scan.attenuation is not None,
        ]
        maps = [torch.as_tensor(f).to(noise).view(-1, 1, 1, 1).expand_as(noise) for f in facts]
        return mirror(torch.cat([noise, *maps], dim=1))

    def anatomy(self, mirror: Mirror) -> Tensor:
        """Return the CT on a scale that spreads out the soft tissues, or zeros."""
        if self.scan.attenuation is None:
            return self.crop(torch.zeros_like(self.start))
        density = self.scan.attenuation[:, None] / sinobench.WATER_PER_MM
        return mirror(self.crop(torch.asinh(20 * (density - 1)) / 2))

    def _borders(self, sign: int) -> list[int]:
        (rows, columns), size = self.window, self.start.shape[-1]
        return [
            sign * n for n in (columns.start, size - columns.stop, rows.start, size - rows.stop)
        ]


def _window(start: Tensor, multiple: int = 16) -> tuple[slice, slice]:
    """Return the rows and columns that hold the activity. The network's time grows with them."""
    shadow = F.avg_pool3d(start.transpose(0, 1), (min(4, len(start)), 1, 1), ceil_mode=True)
    shadow = F.avg_pool2d(shadow, 5, 1, 2).amax((0, 1))
    active = shadow >= AIR_LEVEL * shadow.flatten().sort().values[int(0.97 * (shadow.numel() - 1))]

    def span(marked: Tensor) -> slice:
        first, last = marked.nonzero()[[0, -1], 0].tolist()
        length = min(last + 1 - first + 2 * MARGIN, len(marked))
        length += -length % multiple
        begin = max(0, min((first + last + 1 - length) // 2, len(marked) - length))
        return slice(begin, begin + length)

    return span(active.any(1)), span(active.any(0))
