"""Each objective is written out from its definition here, and differentiated by autograd."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from torch.nn.functional import pad

import sinobench

H = 18.75
AXIAL = 0.5 * H / 12  # the option, times a pixel over the slices' spacing
INSIDE = sinobench.Projector(sinobench.Geometry(32)).field_of_view


def neighbours(x):
    """Yield each axis, the voxels that follow one another along it, and their weight."""
    yield 0, x[1:], x[:-1], AXIAL
    yield 1, x[:, 1:], x[:, :-1], INSIDE[1:] & INSIDE[:-1]
    yield 2, x[..., 1:], x[..., :-1], INSIDE[:, 1:] & INSIDE[:, :-1]


def relative_differences(x, beta=50 / H**2, gamma=40 / H):
    return beta * sum(
        ((w * (a - b)) ** 2 / (a + b + gamma * w * (a - b).abs() + 1e-12)).sum()
        for _, a, b, w in neighbours(x)
    )


def total_variation(x, beta=0.5 / H, epsilon=0.005 * H):
    steps = (pad(w * (a - b), (0, 0) * (2 - axis) + (0, 1)) for axis, a, b, w in neighbours(x))
    return beta * (sum(step**2 for step in steps) + epsilon**2).sqrt().sum()


PRIORS = pytest.mark.parametrize(
    ("spec", "prior"),
    [
        ("map-rdp:beta_mm2=50,gamma_mm=40,axial=0.5", relative_differences),
        ("map-tv:beta_mm=0.5,epsilon_per_mm=0.005,axial=0.5", total_variation),
    ],
)


def objective(scan, prior, x):
    rough, sensitivity = scan.mlem(2), scan.projector.adjoint(scan.factors * scan.mask)
    unit, weight = 6 * rough.mean(), (sensitivity * rough).sum() / rough.sum()
    expected = scan.expected(x).double()
    likelihood = (scan.sinogram * expected.log() - expected)[scan.mask].sum()
    return likelihood - weight * unit * prior(x.double() / unit)


@PRIORS
@pytest.mark.slow
def test_the_objective_rises_to_its_maximum(spec, prior, blobs, measure):
    # A quarter turn leaves the sensitivity and the activity, and so the weight, as they are.
    one = measure(5 * blobs(), torch.tensor(True), physics=True, noisy=True)
    scan = sinobench.Scan.concatenate([one, one.map(lambda v: sinobench.full_turn(v)[:, 18:54])])
    scan = replace(scan, positions_mm=torch.tensor([0.0, 12]))
    images = [sinobench.apply(f"{spec},iterations={n}", scan).image for n in (0, 2, 6, 20, 200)]
    assert all(a < b for a, b in pairwise(objective(scan, prior, x) for x in images))

    def slope(x):  # x times the gradient vanishes at a maximum over x >= 0
        return (x * torch.autograd.grad(objective(scan, prior, x.requires_grad_()), x)[0]).norm()

    assert slope(images[-1]) < 1e-3 * slope(images[0])


@PRIORS
def test_a_weight_in_mm_smooths_alike_on_a_finer_grid(spec, prior, blobs, measure):
    peaks = []
    for pixels in (32, 64):
        geometry = sinobench.Geometry(pixels, 600 / pixels, 36)
        truth = blobs((0, 0, 35, 1), geometry=geometry)
        scan = measure(truth, torch.tensor(True), geometry=geometry)
        image = sinobench.apply(f"{spec},iterations=150", scan).image
        peaks.append(float(1 - image.max()))
    assert peaks[0] > 0.01
    assert peaks[1] == pytest.approx(peaks[0], rel=0.3)
