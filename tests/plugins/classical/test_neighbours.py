"""The filter and the priors reach across adjacent slices, and no others."""

from dataclasses import replace

import pytest
import torch

import sinobench
from sinobench_classical import slabs, tuning
from sinobench_classical.filtered import image_to_reproject

regularised = pytest.mark.parametrize("method", ["filtered-mlem", "map-rdp", "map-tv", "bowsher"])


@pytest.fixture
def stack(blobs, measure):
    """Makes a noisy scan of equal slices at some positions, with a CT, and its truth."""

    def at(positions_mm, mask=None):
        truth = blobs().repeat(len(positions_mm), 1, 1)
        scan = measure(truth, mask, physics=True, noisy=True)
        anatomy = sinobench.WATER_PER_MM * (truth > 0.02)
        return replace(scan, positions_mm=torch.tensor(positions_mm), attenuation=anatomy), truth

    return at


def image(method, scan):
    return sinobench.apply(method, scan).image


@regularised
@pytest.mark.parametrize("own_gaps", [False, True])
def test_neighbours_lower_the_error(method, own_gaps, stack):
    turns = 9 * own_gaps * torch.arange(5)[:, None, None]
    scan, truth = stack([0.0, 12, 24, 36, 48], (torch.arange(36)[:, None] + turns) % 36 >= 12)
    alone = image(f"{method}:axial=0", scan)
    assert (image(method, scan) - truth).norm() < 0.98 * (alone - truth).norm()
    torch.testing.assert_close(alone[2:3], image(method, scan[2]), rtol=0.01, atol=0.01)


@regularised
@pytest.mark.parametrize("third_mm", [40.0, 12.0])
def test_nothing_crosses_a_break_in_the_stack(method, third_mm, stack):
    scan, _ = stack([0.0, 12, third_mm])
    torch.testing.assert_close(image(method, scan)[:2], image(method, scan[:2]), rtol=0, atol=0.01)


@regularised
@pytest.mark.slow
def test_a_long_stack_is_split_without_a_seam(method, stack, monkeypatch):
    scan, _ = stack([12.0 * index for index in range(31)])
    whole = tuning.METHODS[method](scan).values
    monkeypatch.setitem(slabs.SLICES, "cpu", 20)
    errors = (tuning.METHODS[method](scan).values - whole).flatten(1).norm(dim=1)
    assert errors.max() < 0.02 * whole[0].norm()


def test_reprojects_image_is_the_same_slice_by_slice(stack):
    scan, _ = stack([0.0, 3, 6])
    together, alone = image_to_reproject(scan), image_to_reproject(scan[1])
    torch.testing.assert_close(together[1:2], alone, rtol=0, atol=1e-3)
