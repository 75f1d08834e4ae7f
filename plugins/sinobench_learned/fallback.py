"""Noticing, from the counts alone, that a network has failed on a slice."""

from torch import Tensor

import sinobench

NOISE_FREE_COUNTS = 1e6  # in a slice; data without noise are judged as if they had so many


def failed_slices(scan: sinobench.Scan, image: Tensor, mlem_image: Tensor) -> Tensor:
    """Return (slices,): True where an image explains the counts much worse than MLEM's does.

    A sound image has a lower likelihood too, since MLEM fits the noise. It loses up to about
    a half for each pixel that the counts determine, and more where the model is imperfect.
    """
    counts = _totals(scan.sinogram)
    gain = 1 if scan.noisy else NOISE_FREE_COUNTS / counts.clamp(min=counts.mean() / 100 + 1e-30)
    (total, fit), (mlem_total, mlem_fit) = (_fit(scan, x) for x in (image, mlem_image))
    counts, loss, surplus = (gain * x for x in (counts, mlem_fit - fit, total - mlem_total))
    pixels = int(scan.projector.field_of_view.sum())
    plausible = loss <= 20 + 0.5 * counts.clamp(max=pixels) + 5e-3 * counts
    conserved = surplus.abs() <= 5 + 0.1 * counts + 3 * counts.sqrt()
    return ~(plausible & conserved).to(image.device)


def _fit(scan: sinobench.Scan, image: Tensor) -> tuple[Tensor, Tensor]:
    """Return each slice's predicted counts and Poisson log-likelihood, over the measured bins."""
    expected = scan.expected(image).mul_(scan.mask)
    total = _totals(expected)
    # The floor keeps a stray count in an empty bin from outweighing all the others.
    expected.add_(1e-3 * scan.sinogram.mean() + 1e-30)
    return total, _totals(expected.log_().mul_(scan.sinogram)) - total


def _totals(values: Tensor) -> Tensor:
    return values.sum(-1).flatten(1).cpu().double().sum(1)
