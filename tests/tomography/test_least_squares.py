from dataclasses import replace

import pytest
import torch

import sinobench


@pytest.fixture(params=[{}, {"tof_ps": 500}, {"tof_ps": 500, "length_mm": 75}, {"length_mm": 75}])
def measured(request, tiny):
    return sinobench.simulate(tiny.load("a", tiny.GRID), replace(tiny.NOISY, **request.param))


def test_at_its_own_image_the_gradient_is_that_of_the_poisson_likelihood(measured):
    scan, truth = measured
    x = (truth + 0.1).requires_grad_()
    expected = scan.expected(x)[scan.mask & (scan.factors > 0)]
    (scan.sinogram[scan.mask & (scan.factors > 0)] * expected.log() - expected).sum().backward()
    found = scan.least_squares(x.detach()).gradient(x.detach())
    assert (found - x.grad).norm() < 1e-3 * x.grad.norm()


def test_its_derivative_is_the_weighted_normal_operator(measured):
    scan, truth = measured
    model = scan.least_squares(truth + 0.1)
    x, direction = truth.clone().requires_grad_(), torch.rand_like(truth)
    model.gradient(x).backward(direction)
    expected = -model.back_project(scan.projector(direction))
    assert (x.grad - expected).norm() < 1e-4 * expected.norm()
