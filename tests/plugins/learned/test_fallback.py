from dataclasses import replace

import pytest
import torch

import sinobench
from sinobench_learned import WEIGHTS
from sinobench_learned.fallback import failed_slices
from sinobench_learned.unrolled.method import reconstruct
from sinobench_learned.unrolled.model import Unrolled


@pytest.mark.parametrize("counts", [None, 1e3, 1e5, 1e9])
def test_the_truth_passes_and_wrong_images_fail(tiny, counts):
    scan, truth = sinobench.simulate(tiny.load("a", tiny.GRID), replace(tiny.NOISY, counts=counts))
    image = torch.stack([truth[0], 1.5 * truth[1], truth[2].roll(5, 0), truth[3] * torch.nan])
    assert failed_slices(scan, image, scan.mlem()).tolist() == [False, True, True, True]


def test_a_slice_without_counts_passes(tiny):
    scan, truth = sinobench.simulate(tiny.load("a", tiny.GRID), tiny.TINY)
    scan.sinogram[0], truth[0] = 0, 0
    assert not failed_slices(scan, truth, scan.mlem()).any()


@pytest.mark.slow
def test_a_broken_network_gives_masked_mlem_and_says_so(tiny):
    scan, _ = sinobench.simulate(tiny.load("a", tiny.GRID), tiny.NOISY)
    model = Unrolled.load(WEIGHTS / "unrolled", torch.device("cpu"))
    model.stages[-1].leave.weight += 1
    made = reconstruct(scan, model, mirrors=1)
    assert made.fallback.all()
    assert torch.equal(made.values, scan.mlem())
