"""The unrolled network."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import sinobench
from sinobench_learned.network import Examples, Network
from sinobench_learned.start import early_mlem
from sinobench_learned.unrolled.inputs import Inputs, Mirror
from sinobench_learned.unrolled.regrid import coarsened
from sinobench_learned.unrolled.unet import UNet

MEMORY = 12  # channels passed between stages


class Unrolled(Network):
    """From masked MLEM's image x, each of `config["stages"]` stages takes the step

        u, v, memory = UNet(x, start, steps(x), maps, memory)
        x <- x + g u + (a + v) steps(x)

    where `steps` lead towards the data, `maps` hold each pixel's angular coverage and noise,
    and g = sqrt(1 + x) evens out hot and cold regions. The U-Nets work on 2 x 2 patches.
    """

    method = "unrolled"
    trains_on_slabs = True

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        inputs = 5 * 4 + 4 + MEMORY + (3 * 4 + 6) * self.volumetric
        self.stages = torch.nn.ModuleList(
            UNet(inputs, 3 * 4 + MEMORY, config["widths"], self.volumetric)
            for _ in range(config["stages"])
        )
        self.step_sizes = torch.nn.Parameter(torch.full((config["stages"],), 0.8))
        # What is kept of the start image outside the window, without noise and with it.
        self.air = torch.nn.Parameter(torch.tensor([0.9, 0.5])) if self.volumetric else None

    def start(self, scan: sinobench.Scan) -> Tensor:
        """Return the masked MLEM that the first stage is given."""
        return scan.mlem(20) if scan.noisy and not self.volumetric else early_mlem(scan, 60)

    def images(self, inputs: Inputs, mirror: Mirror) -> Iterator[Tensor]:
        """Yield the image after each stage, in units of `inputs.scale`."""
        x = first = mirror(inputs.crop(inputs.start))
        rows, columns = x.shape[2:]
        multiple = 2 ** len(self.config["widths"])
        padding = 0, -columns % multiple, 0, -rows % multiple

        def patches(channels: Tensor) -> Tensor:
            return F.pixel_unshuffle(F.pad(channels, padding), 2)

        maps = F.avg_pool2d(F.pad(inputs.maps(mirror), padding), 2)
        memory = maps.new_zeros((len(maps), MEMORY, *maps.shape[2:]))
        inside = mirror(inputs.crop(inputs.scan.projector.field_of_view[None, None].float()))
        outside = inputs.start - inputs.paste(inputs.crop(inputs.start))
        context = []
        if self.air is not None:
            setting = F.avg_pool2d(F.pad(inputs.setting(mirror), padding), 2)
            context = [setting, patches(inputs.anatomy(mirror))]
            outside = outside * self.air[int(inputs.scan.noisy)]
        image = (outside + inputs.paste(mirror(x)))[:, 0]

        for stage, step_size in zip(self.stages, self.step_sizes, strict=True):
            steps = mirror(inputs.updates(image))
            gain = (1 + x.detach().relu()).sqrt()
            own = [x, 8 * (x - F.avg_pool2d(x, 3, 1, 1)), 4 * (x - first), 10 * steps]
            features = [patches(torch.cat(own, dim=1) / gain), maps, memory, *context]
            if self.volumetric:
                features.append(patches(4 * (torch.cat(inputs.slabs.neighbours(x), 1) - x) / gain))
            stacked = torch.cat(features, dim=1).contiguous(memory_format=torch.channels_last)
            update, remembered = stage(stacked, inputs.depth).float().split([3 * 4, MEMORY], dim=1)
            memory = memory + remembered
            u, v = F.pixel_shuffle(update, 2)[..., :rows, :columns].split([1, 2], dim=1)
            learned = 0.05 * gain * u + (v * steps).sum(1, keepdim=True)
            x = (x + step_size * steps[:, :1] + learned) * inside
            yield (image := (outside + inputs.paste(mirror(x)))[:, 0])

    def examples(self, scan: sinobench.Scan, truth: Tensor) -> Examples:
        scan, shrink = coarsened(scan)
        return scan, self.start(scan), shrink @ truth @ shrink.T

    def forward(self, examples: Examples, seeds: Sequence[int]) -> Tensor:
        """Return the mean log of the slices' relative RMSE, a rescaled PSNR.

        Each stage weighs 0.4 times the next, so that all learn from the start.
        """
        scan, start, truth = examples
        inputs = Inputs(scan, start, self.volumetric)
        mirror = Mirror(*(self.volumetric and bool(seeds[0] >> bit & 1) for bit in range(3)))
        truth = truth / inputs.scale.where(inputs.scale > 0, 1)
        errors = torch.stack(
            [(x - truth).square().mean((1, 2)) for x in self.images(inputs, mirror)]
        )
        # Without its share of the batch's error, an empty slice would outweigh all the others.
        errors = errors + 0.05 * errors.mean(1, keepdim=True)
        losses = 0.5 * (errors / (truth.square().mean() + 1e-12) + 1e-5).log().mean(1)
        weights = 0.4 ** torch.arange(len(losses), 0, -1, device=losses.device)
        return (weights * losses).sum() / weights.sum()
