from dataclasses import replace

import pytest
import torch

from sinobench_learned.slabs import AxialConv, envelope, slab_depth


@pytest.mark.parametrize(
    ("positions_mm", "depth"),
    [
        ([0, 3, 6, 9], 4),
        ([30, 33, 0, 5], 2),
        ([0, 3, 6, 12], 2),
        ([0, 30, 60, 90], 1),
        ([0, 0, 0, 0], 1),
        ([0, 3, 60, 90], 1),
    ],
)
def test_only_evenly_spaced_neighbours_make_a_slab(scan, positions_mm, depth):
    assert slab_depth(replace(scan, positions_mm=torch.tensor(positions_mm).float())) == depth


def test_the_axial_layer_reaches_the_adjacent_slices_of_its_slab_and_no_other():
    layer, x = AxialConv(2), torch.zeros(6, 2, 3, 4)
    torch.nn.init.ones_(layer.weight)
    x[2, 0, 1, 3] = 1
    reached = layer(x, 3)[:, 0].nonzero().tolist()
    assert reached == [[1, 1, 3], [2, 1, 3]]


def test_the_envelope_covers_a_peak_and_falls_off_gradually():
    levels = torch.tensor([[1.0] * 6 + [11] + [1] * 6])
    assert envelope(levels)[0, :7].tolist() == pytest.approx([1, 1, 3, 5, 7, 9, 11])
