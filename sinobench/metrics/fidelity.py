"""How close an image, or a filled gap, is to its reference. Each gives one value a slice."""

from collections.abc import Callable

import torch
from torch import Tensor

from sinobench.contract.metric import Outcome

PSNR_CEILING_DB = 120.0  # what a perfect slice scores, so that means stay finite
SSIM_WINDOW = 7
VALUES_AT_ONCE = {"cpu": 2**18, "cuda": 2**26}


def psnr(outcome: Outcome) -> Tensor:
    return _psnr(outcome.image, outcome.truth, outcome.subject.peak)


def psnr_full(outcome: Outcome) -> Tensor | None:
    """Left out under noise, where it would reward copying the noise."""
    if outcome.acquisition.scan.noisy:
        return None
    return _psnr(outcome.image, outcome.acquisition.full_image, outcome.subject.peak)


def nrmse(outcome: Outcome) -> Tensor:
    return by_slice(_relative_error, outcome.image, outcome.truth, outcome.subject.body)


def gap_nrmse(outcome: Outcome) -> Tensor:
    acquisition = outcome.acquisition
    missing = ~acquisition.scan.mask
    return by_slice(_relative_error, outcome.sinogram, acquisition.expected, missing)


def ssim(outcome: Outcome) -> Tensor:
    return by_slice(_ssim, outcome.image, outcome.truth, outcome.subject.body)


def by_slice(function: Callable[..., Tensor], *stacks: Tensor) -> Tensor:
    """Apply a function to a few slices at a time, which bounds memory and stays in the cache.

    Apple's and Intel's GPUs may have no float64, so their slices are scored on the CPU.
    """
    if stacks[0].device.type not in ("cpu", "cuda"):
        stacks = tuple(stack.cpu() for stack in stacks)
    size = max(1, VALUES_AT_ONCE.get(stacks[0].device.type, 2**22) // stacks[0][0].numel())
    parts = zip(*(stack.split(size) for stack in stacks), strict=True)
    # Keep floats, not small tensors, which would stop the heap from freeing the large temporaries.
    scores = [score for part in parts for score in function(*part).tolist()]
    return torch.tensor(scores, dtype=torch.float64)


def fallbacks(outcome: Outcome) -> Tensor | None:
    return outcome.fallback


def _psnr(image: Tensor, reference: Tensor, peak: float) -> Tensor:
    """10 log10(peak^2 / mean squared error)."""
    error = by_slice(lambda a, b: ((a - b) / peak).double().square().mean((1, 2)), image, reference)
    return (-10 * error.log10()).clamp(max=PSNR_CEILING_DB)


def _relative_error(values: Tensor, reference: Tensor, where: Tensor) -> Tensor:
    """|values - reference| / |reference| over a region. Slices with none of it are left out."""
    error, size = (
        torch.linalg.vector_norm(x * where, dim=(1, 2), dtype=torch.float64)
        for x in (values - reference, reference)
    )
    return (error / size)[size > 0]


def _ssim(image: Tensor, truth: Tensor, body: Tensor) -> Tensor:
    """The mean over the body of scikit-image's SSIM map, with the true slice's maximum as range."""
    if not body.any():
        return truth.new_empty(0, dtype=torch.float64)
    # Only windows centred in the body's bounding box matter; past the edge they reflect.
    reach, side = SSIM_WINDOW // 2, truth.shape[-1]
    rows, columns = (body.any(0).any(axis).nonzero()[[0, -1], 0].tolist() for axis in (1, 0))
    down, across = (
        torch.arange(low - reach, high + reach + 1, device=body.device) % (2 * side)
        for low, high in (rows, columns)
    )
    down, across = (index.minimum(2 * side - 1 - index) for index in (down, across))
    data_range = truth.amax((1, 2), keepdim=True).double()
    x, y = (stack[:, down][:, :, across] / data_range for stack in (image, truth))

    moments = torch.stack([x, y, x * x + y * y, x * y])
    for axis in (2, 3):
        length = moments.shape[axis] - 2 * reach
        total = moments.narrow(axis, 0, length).clone()
        for shift in range(1, SSIM_WINDOW):
            total += moments.narrow(axis, shift, length)
        moments = total
    mean_x, mean_y, squares, products = moments / SSIM_WINDOW**2
    bessel = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    cross, own = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * cross + 0.01**2) / (own + 0.01**2)
    structure = (2 * bessel * (products - cross) + 0.03**2) / (bessel * (squares - own) + 0.03**2)

    inside = body[:, rows[0] : rows[1] + 1, columns[0] : columns[1] + 1]
    area = inside.sum((1, 2))
    return ((luminance * structure * inside).sum((1, 2)) / area)[area > 0]
