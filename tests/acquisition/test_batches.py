from dataclasses import replace

import pytest
import torch

import sinobench
from sinobench.plugin.registry import Registry


def test_each_slice_has_its_own_gap_and_matches_its_truth(tiny):
    scan, truth = next(sinobench.training_batches(tiny.BLOBS, tiny.TINY, 12, device="cpu"))
    assert len(scan) == len(truth) == 12
    assert len(scan.mask.unique(dim=0)) > 6
    torch.testing.assert_close(
        scan.sinogram, scan.projector(truth) * scan.mask, atol=0.01, rtol=1e-3
    )


def test_a_batch_depends_only_on_its_number_and_scenarios_take_turns(tiny):
    def batches():
        return sinobench.training_batches(tiny.BLOBS, [tiny.TINY, tiny.NOISY], 4)

    stream = [scan for (scan, _), _ in zip(batches(), range(6), strict=False)]
    assert sum(scan.noisy for scan in stream) == 3
    assert torch.equal(batches()[5][0].sinogram, stream[5].sinogram)


def test_test_patients_are_never_read(tiny):
    read = set()
    data = replace(tiny.BLOBS, load=lambda study, grid: read.add(study) or tiny.load(study, grid))
    batches = sinobench.training_batches(data, tiny.TINY, 16)
    next(batches)
    assert read == {"train-0", "train-1", "train-2"}
    assert batches.slices_per_epoch() == 12
    with pytest.raises(sinobench.InputError, match="not 'test'"):
        sinobench.training_batches(data, tiny.TINY, split="test")


def test_adjacent_slices_come_in_slabs_that_share_a_gap(tiny):
    scan, _ = next(sinobench.training_batches(tiny.BLOBS, tiny.TINY, 12, device="cpu", adjacent=3))
    assert (scan.positions_mm.view(4, 3).diff() == 3).all()
    slabs = scan.mask.unflatten(0, (4, 3))
    assert (slabs == slabs[:, :1]).all()
    assert len(scan.mask.unique(dim=0)) > 1


@pytest.mark.slow
def test_workers_load_a_plugin_files_studies_and_change_no_batch(tiny, tiny_plugin):
    data = Registry([tiny_plugin]).dataset("blobs")
    alone, helped = (sinobench.training_batches(data, tiny.TINY, 4, workers=n) for n in (0, 1))
    assert torch.equal(alone[3][0].sinogram, helped[3][0].sinogram)
