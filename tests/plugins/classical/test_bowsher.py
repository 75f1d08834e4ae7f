from dataclasses import replace

import pytest
import torch

import sinobench
from sinobench_classical.bowsher import KEPT, most_alike
from sinobench_classical.rdp import Pairs
from sinobench_classical.slices import COLUMNS, DIAGONALS, ROWS


def test_no_pair_crosses_an_edge_of_the_anatomy():
    anatomy, one = (torch.arange(8) >= 4).float().expand(1, 8, 8), torch.ones(())
    given = [Pairs(j, k, one, one) for j, k in (ROWS, COLUMNS, *DIAGONALS)]
    _, across, *_ = chosen = most_alike(given, anatomy)
    assert not across.beta[0, 1:-1, 3].any()
    assert across.beta[0, 3, 1] == pytest.approx(KEPT / 8)  # eight neighbours tie
    assert sum(pairs.beta.sum() for pairs in chosen) == pytest.approx(64 * KEPT / 2, rel=0.05)


@pytest.mark.parametrize("anatomy", [None, torch.zeros(1, 32, 32)])
def test_without_anatomy_it_is_the_plain_prior(anatomy, blobs, measure):
    scan = replace(measure(blobs(), noisy=True), attenuation=anatomy)
    assert torch.equal(*(sinobench.apply(name, scan).image for name in ("bowsher", "map-rdp")))


def test_the_ct_helps_and_what_it_lacks_is_still_found(blobs, measure):
    body, arm = (blobs((x_mm, 0, mm, 1)) > 0.5 for x_mm, mm in [(-40, 110), (190, 30)])
    truth = 3.0 * (body | arm)
    scan = measure(truth, physics=True, noisy=True)
    plain, guided, armless = (
        sinobench.apply("bowsher", replace(scan, attenuation=anatomy)).image
        for anatomy in (None, 0.01 * (body | arm), 0.01 * body)
    )
    assert (guided - truth).norm() < 0.8 * (plain - truth).norm()
    assert armless[arm].mean() > 0.65 * plain[arm].mean()
