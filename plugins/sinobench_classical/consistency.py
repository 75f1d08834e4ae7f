"""Restoring the sinogram from the Helgason-Ludwig consistency conditions."""

import torch
from torch.nn.functional import pad

import sinobench
from sinobench_classical.levels import settings
from sinobench_classical.linear import interpolate


def restore(
    scan: sinobench.Scan, threshold: float | None = None, iterations: int | None = None
) -> sinobench.Sinogram:
    """Expand the line integrals p in orthonormal polynomials P_n of the offset and in harmonics:

        p(theta, s) = sum c_kn exp(i k theta) P_n(s)

    In the projection of any object, c_kn = 0 for |k| > n. Starting from linear interpolation, each
    round puts the measured bins back, zeroes those coefficients, shrinks the others by
    `threshold` |k| c_00, and clips p at zero. Nesterov's momentum carries over between rounds.
    """
    shrink, steps = settings(scan, "consistency", threshold=threshold, iterations=iterations)
    geometry, device = scan.projector.geometry, scan.projector.device

    # The conditions need offsets that are symmetric about the axis and span the field of view.
    radius = max(geometry.bins, geometry.pixels) // 2
    first = radius - geometry.bins // 2
    margins = first, 2 * radius + 1 - first - geometry.bins
    measured = pad(scan.mask & (scan.factors > 0), margins)
    start = pad(scan.corrected(interpolate(scan).values), margins)

    polynomials = gram_polynomials(2 * radius + 1).to(device)
    k = torch.arange(geometry.views + 1, device=device)[:, None]
    n = torch.arange(len(polynomials), device=device)

    def expand(p: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfft(sinobench.full_turn(p) @ polynomials.T, dim=1)

    cut = (shrink * k * expand(start)[:, :1, :1].abs()).where(k <= n, torch.inf)
    result = p = before = start
    for step in range(1, int(steps.amax().round()) + 1):
        c = expand(start.where(measured, before.lerp(p, 1 + (step - 1) / (step + 2))))
        c *= (1 - cut / c.abs().clamp_(min=1e-30)).clamp_(min=0)
        moments = torch.fft.irfft(c, dim=1)[:, : geometry.views]
        before, p = p, (moments @ polynomials).clamp_(min=0)
        result = p.where(step <= steps.round(), result)
    integrals = result[..., first : first + geometry.bins]
    return sinobench.Sinogram(scan.factors * integrals + scan.background)


def gram_polynomials(points: int) -> torch.Tensor:
    """(degree, point): the polynomials that are orthonormal on evenly spaced points.

    They are the eigenvectors of their recurrence's matrix, which is stable at every degree.
    """
    n = torch.arange(1, points, dtype=torch.float64)
    recurrence = n / 2 * ((points**2 - n**2) / (4 * n**2 - 1)).sqrt()
    vectors = torch.linalg.eigh(recurrence.diag(-1)).eigenvectors
    vectors = vectors * vectors[0].sign()
    return vectors.where(vectors.abs() > 1e-12, 0).float()  # subnormals would slow the products
