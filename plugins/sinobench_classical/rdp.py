"""Penalised likelihood with the relative difference prior."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import sinobench
from sinobench_classical.accelerated import Penalty, accelerated_em
from sinobench_classical.levels import settings
from sinobench_classical.slabs import in_slabs
from sinobench_classical.slices import COLUMNS, ROWS, SLICES, Index, axial_ratios, both_in_view


@dataclass(frozen=True, eq=False)
class Pairs:
    """The neighbours x[j] and x[k] in one direction, with the weight and gamma of each pair."""

    j: Index
    k: Index
    beta: Tensor
    gamma: Tensor


@in_slabs
def reconstruct(
    scan: sinobench.Scan,
    beta_mm2: float | None = None,
    gamma_mm: float | None = None,
    axial: float | None = None,
    iterations: int | None = None,
) -> sinobench.Image:
    """Maximise the likelihood less R, which is summed over the voxels j, k that share a face:

        R = sum beta (x_j - x_k)^2 / (x_j + x_k + gamma |x_j - x_k|)

    For voxels h apart, beta = `beta_mm2` / h^2 and gamma = `gamma_mm` / h. Along the axis, 1 / h
    is multiplied by `axial`, so 0 makes the slices independent.
    """
    given = {"beta_mm2": beta_mm2, "gamma_mm": gamma_mm, "axial": axial, "iterations": iterations}
    beta, gamma, across, steps = settings(scan, "map-rdp", **given)

    def prior(sensitivity: Tensor, _level: Tensor) -> Penalty:
        return partial(penalty, neighbours=faces(scan, beta * sensitivity, gamma, across))

    return sinobench.Image(accelerated_em(scan, steps, prior))


def faces(scan: sinobench.Scan, beta_mm2: Tensor, gamma_mm: Tensor, axial: Tensor) -> list[Pairs]:
    """List the pairs that share a face. Across two slices, each setting is the smaller one."""
    h = scan.projector.geometry.pixel_mm
    beta, gamma = beta_mm2 / h**2, gamma_mm / h
    pairs = [Pairs(j, k, beta * both_in_view(scan, j, k), gamma) for j, k in (ROWS, COLUMNS)]
    beta, gamma, ratio = (values[1:].minimum(values[:-1]) for values in (beta, gamma, axial))
    if (ratio := ratio * axial_ratios(scan)).any():
        pairs.append(Pairs(*SLICES, beta * ratio**2, gamma * ratio))
    return pairs


def penalty(x: Tensor, neighbours: Iterable[Pairs]) -> tuple[Tensor, Tensor]:
    """Return the gradient of R, and a bound on its curvature.

    With D a pair's denominator and q = (x_j - x_k) / D, the pair adds beta times
    +-q (2 - gamma |q|) - q^2 to the gradient at j and k, and 4 / D to the curvature at both.
    """
    gradient, curvature = torch.zeros_like(x), torch.zeros_like(x)
    for pairs in neighbours:
        j, k = pairs.j, pairs.k
        difference = x[j] - x[k]
        edge = difference.abs().mul_(pairs.gamma)
        inverse = (x[j] + x[k]).add_(edge).reciprocal_()
        q = difference.mul_(inverse)
        weighted, excess = q * pairs.beta, edge.mul_(inverse).sub_(2)  # gamma |q| - 2
        gradient[j].addcmul_(weighted, excess + q, value=-1)
        gradient[k].addcmul_(weighted, excess.sub_(q))
        curvature[j].add_(inverse.mul_(pairs.beta), alpha=4)
        curvature[k].add_(inverse, alpha=4)
    return gradient, curvature
