"""Penalised likelihood with total variation."""

from functools import partial

import torch
from torch import Tensor

import sinobench
from sinobench_classical.accelerated import Penalty, accelerated_em
from sinobench_classical.levels import settings
from sinobench_classical.slabs import in_slabs
from sinobench_classical.slices import COLUMNS, ROWS, SLICES, Index, axial_ratios, both_in_view

Axes = list[tuple[Index, Index, Tensor]]


@in_slabs
def reconstruct(
    scan: sinobench.Scan,
    beta_mm: float | None = None,
    epsilon_per_mm: float | None = None,
    axial: float | None = None,
    iterations: int | None = None,
) -> sinobench.Image:
    """Maximise the likelihood less R, with forward differences for the gradient:

        R = sum beta sqrt(|grad x|^2 + epsilon^2)

    For pixels of side h, beta = `beta_mm` / h and epsilon = `epsilon_per_mm` h. The gradient's
    part along the axis is multiplied by `axial`, so 0 makes the slices independent.
    """
    if epsilon_per_mm is not None and epsilon_per_mm < 1e-9:
        raise sinobench.InputError(f"epsilon_per_mm must be at least 1e-9, not {epsilon_per_mm}")
    h = scan.projector.geometry.pixel_mm
    given = {"beta_mm": beta_mm, "epsilon_per_mm": epsilon_per_mm, "axial": axial}
    beta, epsilon, across, steps = settings(scan, "map-tv", **given, iterations=iterations)

    def prior(sensitivity: Tensor, level: Tensor) -> Penalty:
        weight = beta / h * sensitivity
        # The pull between two slices is that of the one with the smaller weight.
        smaller = (weight[1:] / weight[:-1]).nan_to_num(0).clamp(max=1)
        ratios = across[:-1] * axial_ratios(scan) * smaller
        axes: Axes = [(j, k, both_in_view(scan, j, k)) for j, k in (ROWS, COLUMNS)]
        if ratios.any():
            axes.append((*SLICES, ratios**2))
        return partial(penalty, beta=weight, epsilon=epsilon * h * level, axes=axes)

    return sinobench.Image(accelerated_em(scan, steps, prior))


def penalty(x: Tensor, beta: Tensor, epsilon: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """Return the gradient of R, and the curvature of the separable parabola that lies above it.

    Each of `axes` holds j, k and the factor of (x[j] - x[k])^2 in the squared gradient.
    """
    squares, slopes = epsilon.square().expand_as(x).clone(), []
    for j, k, scale in axes:
        difference = x[j] - x[k]
        slopes.append(difference * scale)
        squares[k].addcmul_(difference, slopes[-1])
    weight = squares.rsqrt_().mul_(beta)

    gradient, curvature = torch.zeros_like(x), torch.zeros_like(x)
    for (j, k, scale), slope in zip(axes, slopes, strict=True):
        gradient[j].add_(slope.mul_(weight[k]))
        gradient[k].sub_(slope)
        curvature[j].addcmul_(weight[k], scale, value=2)
        curvature[k].addcmul_(weight[k], scale, value=2)
    return gradient, curvature
