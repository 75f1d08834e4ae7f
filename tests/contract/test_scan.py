import pytest
import torch

import sinobench


@pytest.fixture
def scan(tiny):
    return next(sinobench.training_batches(tiny.BLOBS, tiny.TINY, 2, device="cpu"))[0]


def test_a_scan_moves_to_a_device_that_is_given_by_name(scan):
    assert torch.equal(scan.to("cpu").mlem(1), scan.mlem(1))


@pytest.mark.parametrize("name", ["mask", "factors", "background"])
def test_mlem_refuses_a_second_model_and_does_not_ignore_it(scan, name):
    with pytest.raises(TypeError, match=name):
        scan.mlem(1, **{name: getattr(scan, name)})
