"""The relative difference prior between voxels that look alike on the attenuation image."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import sinobench
from sinobench_classical import rdp
from sinobench_classical.accelerated import Penalty, accelerated_em
from sinobench_classical.levels import settings
from sinobench_classical.slabs import in_slabs
from sinobench_classical.slices import DIAGONALS, both_in_view

KEPT = 5  # of a voxel's ten neighbours
TISSUE_FROM = 0.15 * sinobench.WATER_PER_MM  # half of lung's attenuation
START_IN_AIR = 0.03  # relative to tissue; the data can still raise it


@in_slabs
def reconstruct(
    scan: sinobench.Scan,
    beta_mm2: float | None = None,
    gamma_mm: float | None = None,
    axial: float | None = None,
    iterations: int | None = None,
) -> sinobench.Image:
    """Run `map-rdp` with Bowsher's choice of neighbours, from a start that is faint in air.

    Each voxel keeps the `KEPT` of its neighbours, eight in the plane and two along the axis, whose
    attenuation is nearest to its own. Without an attenuation image, this is `map-rdp`.
    """
    given = {"beta_mm2": beta_mm2, "gamma_mm": gamma_mm, "axial": axial, "iterations": iterations}
    anatomy = scan.attenuation
    if anatomy is None or not anatomy.any():
        return rdp.reconstruct(scan, beta_mm2, gamma_mm, axial, iterations)
    beta, gamma, across, steps = settings(scan, "bowsher", **given)

    def prior(sensitivity: Tensor, _level: Tensor) -> Penalty:
        faces = rdp.faces(scan, beta * sensitivity, gamma, across)
        h = 2**0.5 * scan.projector.geometry.pixel_mm
        corners = [
            rdp.Pairs(j, k, beta * sensitivity / h**2 * both_in_view(scan, j, k), gamma / h)
            for j, k in DIAGONALS
        ]
        return partial(rdp.penalty, neighbours=most_alike(faces + corners, anatomy))

    support = (anatomy / TISSUE_FROM).clamp(START_IN_AIR, 1)
    return sinobench.Image(accelerated_em(scan, steps, prior, support))


def most_alike(neighbours: list[rdp.Pairs], anatomy: Tensor) -> list[rdp.Pairs]:
    """Weigh each pair by the mean of its two voxels' votes. Neighbours that tie share them."""
    differences = anatomy.new_full((len(neighbours), 2, *anatomy.shape), torch.inf)
    for (at_j, at_k), pairs in zip(differences, neighbours, strict=True):
        difference = (anatomy[pairs.j] - anatomy[pairs.k]).abs()
        at_j[pairs.j] = at_k[pairs.k] = difference.where(pairs.beta > 0, torch.inf)
    kept = differences <= differences.flatten(0, 1).kthvalue(KEPT, dim=0).values
    vote = KEPT / 2 / kept.sum((0, 1))
    return [
        replace(p, beta=p.beta * ((at_j * vote)[p.j] + (at_k * vote)[p.k]))
        for (at_j, at_k), p in zip(kept, neighbours, strict=True)
    ]
