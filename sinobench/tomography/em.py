"""Expectation maximisation for Poisson counts: the one solver behind every iterative method."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from sinobench.errors import InputError
from sinobench.tomography.operators import Block, System, as_tensor
from sinobench.tomography.projector import Projector

Penalty = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Maps images to the gradient of a penalty R and a diagonal bound on its curvature."""

# Both floors are relative to the mean count.
LEAST_EXPECTED = 1e-9  # keeps the ratio finite
LEAST_ACTIVITY = 1e-20  # keeps fading pixels out of the slow subnormal range
LEAST_WITH_MOMENTUM = 1e-8  # of the uniform image; a pixel that overshoots to it can still recover
# The tails of the timing kernel and of the slant reach pixels that no measured line crosses. Below
# this share of its slice's highest sensitivity, such a pixel is unseen, or noise would blow it up.
LEAST_SENSITIVITY = 1e-3
# Momentum is stable on consistent data if it acts after rounds of about 24 well-spread views.
VIEWS_A_SUBSET, SUBSETS_A_ROUND = 4, 6
MOST_SUBSETS, LEAST_STEPS_A_SUBSET = 30, 4
GOLDEN = (5**0.5 - 1) / 2


@torch.no_grad()
def mlem(
    sinogram: Tensor,
    project: Projector,
    iterations: int | Tensor = 50,
    *,
    mask: Tensor | None = None,
    factors: Tensor | None = None,
    background: Tensor | None = None,
    start: Tensor | None = None,
    momentum: bool = False,
    subsets: int = 1,
    penalty: Penalty | None = None,
) -> Tensor:
    """Reconstruct counts y ~ Poisson(f Ax + b). Not differentiable.

        x <- x (A'(m f y / (f Ax + b)) - R' + x R") / (A'(m f) + x R")

    Without a penalty R this is MLEM. Pixels that no measured line meets are zero.

    Args:
        sinogram: The counts y, (..., views, bins) or of the projector's `data_shape`.
        project: The system model A.
        iterations: Passes through all subsets; or a number for each slice, (..., 1, 1).
        mask: m, True where a bin is measured. It broadcasts against y, as f and b do.
        factors: f, sensitivity times attenuation.
        background: b, the expected scatter and randoms in counts.
        start: The first image. By default it is uniform and has the measured counts.
        momentum: Nesterov's acceleration: k steps go about as far as k^2 / 10 plain ones.
        subsets: Ordered subsets (OSEM). Subset i holds the views i, i + subsets, and so on.
            If only every k-th view is measured, those alone are counted. Momentum acts once a
            pass, or with 12 subsets or more after about every 6, which suits only noise-free data.
        penalty: R, which is subtracted from the log-likelihood. It is given all slices at once.

    Returns:
        The images, (..., rows, columns).
    """
    sinogram, stops = as_tensor(sinogram), torch.as_tensor(iterations)
    batch = project.batch_shape(sinogram)
    if (stops < 0).any() or (stops % 1).any():
        raise InputError(f"iterations must be a whole number, and not negative: {iterations}")
    if not (isinstance(subsets, Integral) and 1 <= subsets <= sinogram.shape[-2]):
        raise InputError(f"subsets must be from 1 to the number of views, not {subsets}")

    def stack(name: str, values: Tensor | None, default: float, tail: Sequence[int]) -> Tensor:
        values, shape = as_tensor(default if values is None else values), (*batch, *tail)
        try:
            return values.to(project.device).expand(shape).reshape(-1, *tail)
        except RuntimeError:
            found = tuple(values.shape)
            raise InputError(f"{name} of shape {found} does not fit {shape}") from None

    given = {"sinogram": sinogram, "mask": mask, "factors": factors, "background": background}
    data = [stack(k, v, k != "background", project.data_shape) for k, v in given.items()]
    starts = stack("start", start, 1, project.geometry.image_shape)
    stops = stack("iterations", stops, 0, (1, 1))
    if start is not None and starts.numel() and not 0 <= starts.amin() <= starts.amax() < torch.inf:
        raise InputError("MLEM needs a finite start image that is not negative")
    images = torch.empty(starts.shape, dtype=torch.float32, device=project.device)
    floor = LEAST_SENSITIVITY if project.binning else 0
    for part, system in project.systems(data[1], data[2], subsets, penalty is not None):
        likelihood = Likelihood(system, [values[part] for values in data], floor)
        x = likelihood.uniform() if start is None else likelihood.pack(starts[part])
        images[part] = likelihood.unpack(_iterate(likelihood, x, stops[part], momentum, penalty))
    return images.reshape(*batch, *project.geometry.image_shape)


def shortcut(iterations: float, views: int) -> tuple[int, float]:
    """Choose the subsets that cut short so many iterations with momentum on noise-free data.

    Also return how many of those iterations a pass through the subsets is worth.
    """
    most = min(views // VIEWS_A_SUBSET, int(iterations) // LEAST_STEPS_A_SUBSET, MOST_SUBSETS)
    subsets = max(1, most)
    return subsets, (subsets * len(_rounds(subsets))) ** 0.5


class Subset:
    """The measured counts y and offsets b / f of some views, and their sensitivity image."""

    def __init__(self, blocks: Sequence[Block], data: Sequence[Tensor], floor: float) -> None:
        self.bins: list[tuple[Block, Tensor, Tensor]] = []
        self.sensitivity = _sum(self._add(block, *map(block.pack, data)) for block in blocks)
        self.sensitivity *= self.sensitivity > floor * self.sensitivity.amax(0)

    def _add(self, block: Block, y: Tensor, mask: Tensor, f: Tensor, b: Tensor) -> Tensor:
        dead = f.masked_fill_(~(mask > 0), 0).logical_not()
        y, b = y.masked_fill_(dead, 0), b.masked_fill_(dead, 0)
        if not all(low >= 0 and high < torch.inf for low, high in map(torch.aminmax, (y, f, b))):
            raise InputError("MLEM needs finite counts, factors and background, none negative")
        self.bins.append((block, y.mul_(block.in_view), b.div_(f).nan_to_num_(0)))
        return block.backward(f)

    def back_projected_ratio(self, x: Tensor) -> Tensor:
        """A'(y / (Ax + b / f))."""

        def of_block(block: Block, counts: Tensor, offset: Tensor) -> Tensor:
            expected = block.forward(x).add_(offset)
            return block.backward(torch.div(counts, expected, out=expected))

        return _sum(of_block(*bins) for bins in self.bins)


class Likelihood:
    """Packed Poisson data, divided by their mean so that the floors above have no units."""

    def __init__(self, system: System, data: Sequence[Tensor], floor: float) -> None:
        self.system = system
        self.subsets = [Subset(blocks, data, floor) for blocks in system.subsets]
        bins = [each for subset in self.subsets for each in subset.bins]
        self.counts = system.pool(_sum(block.total(counts) for block, counts, _ in bins))
        self.scale = self.counts / (sum(counts.numel() for _, counts, _ in bins) / system.lanes)
        self.divisor = self.scale.where(self.scale > 0, 1)
        for block, counts, offset in bins:
            counts.div_(block.by_slice(self.divisor))
            offset.div_(block.by_slice(self.divisor)).add_(LEAST_EXPECTED)
        self.sensitivity = reduce(torch.add, (subset.sensitivity for subset in self.subsets))

    def uniform(self) -> Tensor:
        """Return the uniform image whose measured trues add up to the measured counts."""
        level = self.counts / self.divisor / self.system.pool(self.sensitivity.sum(0))
        return (self.sensitivity > 0) * level.where(self.scale > 0, 0)

    def pack(self, images: Tensor) -> Tensor:
        return self.system.pack(images).div_(self.divisor)

    def unpack(self, x: Tensor) -> Tensor:
        return self.system.unpack(x * self.scale)


def _iterate(
    likelihood: Likelihood, x: Tensor, stops: Tensor, momentum: bool, penalty: Penalty | None
) -> Tensor:
    """Take EM steps from the packed image x, and keep each slice as it is at its own stop."""
    system, subsets, seen = likelihood.system, likelihood.subsets, likelihood.sensitivity > 0
    plain_steps = {} if penalty else {subset: _plain_step(subset, seen) for subset in subsets}
    ends = sorted({int(stop) for stop in stops.flatten().tolist()})
    result, last = x.clone() if len(ends) > 1 else None, x
    least = LEAST_WITH_MOMENTUM * likelihood.uniform() if momentum else None
    rounds = _rounds(len(subsets)) if momentum else [np.arange(len(subsets))]
    for k in range(ends[-1] * len(rounds)):
        if momentum:  # it may take a pixel down to half its value, but never to zero
            last, x = x, torch.maximum(last.lerp(x, 1 + k / (k + 3)), x / 2).clamp_(min=least)
        for subset in (subsets[index] for index in rounds[k % len(rounds)]):
            ratio = subset.back_projected_ratio(x.clamp_(min=LEAST_ACTIVITY))
            if penalty:
                images = likelihood.unpack(x)
                gradient, curvature = penalty(images)
                damping = system.pack(curvature * images).div_(len(subsets))
                ratio.add_(damping).sub_(system.pack(gradient), alpha=1 / len(subsets))
                x.mul_(ratio.div_(damping.add_(subset.sensitivity)).nan_to_num_(1).clamp_(min=0))
                x.mul_(seen)
                del images, gradient, curvature, damping  # freed before the next are made
            else:
                keep, inverse = plain_steps[subset]
                x.mul_(torch.addcmul(keep, ratio, inverse, out=ratio))
        if result is not None and (passes := (k + 1) / len(rounds)) in ends:
            stopped = (stops == passes).expand(-1, *system.pixels.shape)
            result = x.where(system.pack(stopped) > 0, result)
    return x if result is None else result


def _rounds(subsets: int) -> list[np.ndarray]:
    """Split a pass into rounds. The golden ratio keeps successive subsets' views far apart."""
    order = (np.arange(subsets) * GOLDEN % 1).argsort().argsort()
    return np.array_split(order, max(1, subsets // SUBSETS_A_ROUND))


def _plain_step(subset: Subset, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Return a and b in x <- x (a + b ratio). A pixel that only other subsets see is kept."""
    sensitivity = subset.sensitivity
    return (seen & (sensitivity == 0)).float(), sensitivity.reciprocal().where(sensitivity > 0, 0)


def _sum(terms: Iterable[Tensor]) -> Tensor:
    """Add tensors up in the first one's memory."""
    return reduce(Tensor.add_, terms)
