from dataclasses import replace

import pytest
import torch

import sinobench
from sinobench.acquisition.measured.agreement import agreement


@pytest.fixture(scope="module")
def scan(tiny):
    return sinobench.simulate(tiny.load("a", tiny.GRID), tiny.NOISY)[0]


def drawn(scan, level):
    """Return a scan of this mean count in each bin, and its expectation."""
    expected = level * scan.background / scan.background.mean()
    counts = torch.poisson(expected, torch.manual_seed(0))
    return replace(scan, sinogram=counts * scan.mask), expected


@pytest.mark.parametrize("level", [0.5, 5, 5000])
def test_the_deviance_is_one_for_the_true_model_and_more_for_a_wrong_one(scan, level):
    data, expected = drawn(scan, level)
    right, wrong = agreement(data, expected, 2), agreement(data, expected.roll(8, -1))
    assert right.deviance == pytest.approx(1, abs=0.3)
    assert wrong.deviance > 2
    assert right.measured == 2 * data.sinogram.sum()
    assert right.predicted == pytest.approx(2 * float(expected[scan.mask].sum()))


def test_a_count_that_the_model_rules_out_has_a_finite_deviance(scan):
    data, expected = drawn(scan, 5)
    assert 10 < agreement(data, 0 * expected).deviance < float("inf")


def test_exact_data_get_a_residual(scan):
    exact = replace(scan, sinogram=scan.background * scan.mask, noisy=False)
    fit = agreement(exact, 0.9 * scan.background)
    assert fit.deviance is None
    assert str(fit).endswith("predict 90.0% of the counts, with a residual of 10.00%")
