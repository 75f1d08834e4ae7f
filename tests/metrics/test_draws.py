import pytest
import torch

import sinobench
from sinobench.runs import scoring


@pytest.mark.parametrize("slab_voxels", [2**24, 1])
def test_a_known_bias_and_spread_come_back(tiny, monkeypatch, slab_voxels):
    monkeypatch.setattr(scoring, "SLAB_VOXELS", slab_voxels)
    monkeypatch.setattr(scoring, "batch_size_on", lambda device: 2)
    truth = torch.from_numpy(tiny.load("a", tiny.GRID).activity[0])
    volume = sinobench.Volume(truth.expand(4, -1, -1), (3, 18.75, 18.75))
    data = sinobench.Dataset("one", lambda split: ["a"], lambda *_: volume, str)

    def noisy(scan):
        generators = (torch.Generator().manual_seed(seed) for seed in scan.seeds)
        noise = torch.stack([torch.randn(truth.shape, generator=each) for each in generators])
        return sinobench.Image(truth * (1.1 + 0.2 * noise))

    method = sinobench.Method("noisy", noisy)
    row = sinobench.run(method, tiny.TINY, data, draws=8, out=None).iloc[0]
    assert (row.image_bias, row.image_spread) == pytest.approx((10, 20), abs=1.5)


def test_one_draw_has_neither(tiny):
    keywords = {"scenario": tiny.TINY, "data": tiny.BLOBS, "patients": 1, "out": None}
    assert not {"image_bias", "image_spread"} & set(sinobench.run("linear", **keywords))
    with pytest.raises(sinobench.InputError, match="needs --draws 2"):
        sinobench.sweep("linear", {"iterations": [1, 2]}, versus="image_spread", **keywords)
