from dataclasses import replace

import pytest
import torch

from sinobench import Scan
from sinobench_learned.slabs import AxialConv, Slabs, envelope


@pytest.mark.parametrize(
    ("positions_mm", "after"),
    [
        ([0], [0]),
        ([0, 3], [1, 1]),
        ([0, 3, 6, 9], [1, 2, 3, 3]),
        ([30, 33, 36, 0, 5, 10], [1, 2, 2, 4, 5, 5]),
        ([0, 3, 6, 12, 15, 18], [1, 2, 2, 4, 5, 5]),
        ([0, 30, 60], [0, 1, 2]),
        ([0, 0, 0], [0, 1, 2]),
    ],
)
def test_only_evenly_spaced_neighbours_make_a_slab(scan, positions_mm, after):
    stack = Scan.concatenate([scan[0]] * len(after))
    slabs = Slabs(replace(stack, positions_mm=torch.tensor(positions_mm).float()))
    assert slabs.neighbours(torch.arange(len(after)))[1].tolist() == after
    assert slabs.depth == min(i for i, j in enumerate(after) if i == j) + 1


def test_the_axial_layer_reaches_the_adjacent_slices_of_its_slab_and_no_other():
    layer, x = AxialConv(2), torch.zeros(6, 2, 3, 4)
    torch.nn.init.ones_(layer.weight)
    x[2, 0, 1, 3] = 1
    reached = layer(x, 3)[:, 0].nonzero().tolist()
    assert reached == [[1, 1, 3], [2, 1, 3]]


def test_the_envelope_covers_a_peak_and_falls_off_gradually():
    levels = torch.tensor([[1.0] * 6 + [11] + [1] * 6])
    assert envelope(levels)[0, :7].tolist() == pytest.approx([1, 1, 3, 5, 7, 9, 11])
