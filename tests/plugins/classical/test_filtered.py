import math

import pytest
import torch

import sinobench
from sinobench_classical.filtered import filtered, reproject


def test_momentum_goes_as_far_as_many_plain_iterations(blobs, measure):
    scan = measure(blobs(), physics=True)
    fast, plain = filtered(scan, iterations=40, fwhm_mm=0).values, scan.mlem(120)
    assert (fast - blobs()).norm() < (plain - blobs()).norm()


def test_the_first_step_is_mlem(blobs, measure):
    scan = measure(20 * blobs(), physics=True, noisy=True)
    torch.testing.assert_close(filtered(scan, iterations=1, fwhm_mm=0).values, scan.mlem(3))


@pytest.mark.parametrize("pixels", [32, 48])
def test_the_filter_has_its_width_in_mm_and_keeps_the_activity(pixels, blobs, measure):
    geometry = sinobench.Geometry(pixels, 600 / pixels, 36)
    scan = measure(blobs((0, 0, 30, 1), geometry=geometry), geometry=geometry)
    sharp, smooth = (filtered(scan, 20, fwhm_mm).values[0] for fwhm_mm in (0, 60))
    squares = ((torch.arange(pixels) - pixels // 2) * geometry.pixel_mm) ** 2
    added_variance = ((smooth - sharp) * squares).sum() / sharp.sum()
    assert math.sqrt(8 * math.log(2) * added_variance) == pytest.approx(60, rel=0.01)
    assert float(smooth.sum() / sharp.sum()) == pytest.approx(1, rel=1e-4)


def test_reproject_recovers_the_counts_of_a_smooth_object(blobs, measure):
    scan = measure(blobs(), physics=True)
    truth = scan.expected(blobs())[~scan.mask]
    short, long = (reproject(scan, n).values[~scan.mask] for n in (5, None))
    assert (long - truth).norm() < 0.07 * truth.norm() < (short - truth).norm()
