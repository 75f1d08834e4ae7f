"""The MLEM before a network, and that after it."""

from torch import Tensor

import sinobench


def count_level(scan: sinobench.Scan) -> float:
    """Return the mean slice's counts, over those of a clinical scan."""
    return float(scan.sinogram.sum()) / len(scan) / 2e5


def early_mlem(scan: sinobench.Scan, most: int) -> Tensor:
    """Run masked MLEM with momentum, and stop the earlier the fewer counts there are."""
    steps = max(3, round(10 * count_level(scan) ** 0.3)) if scan.noisy else most
    return scan.mlem(min(most, steps), momentum=True)


def consistent(scan: sinobench.Scan, image: Tensor, iterations: int) -> Tensor:
    """Bring an image back to the measured bins, unless that would fit their noise."""
    if iterations < 0:
        raise sinobench.InputError(f"iterations must not be negative, and is {iterations}")
    if scan.noisy or not iterations:
        return image
    return scan.mlem(iterations, start=lifted(image), momentum=True)


def lifted(images: Tensor) -> Tensor:
    """Add a floor to a start image, since MLEM cannot lift a pixel from zero."""
    return images + 0.02 * images.mean((1, 2), keepdim=True)
