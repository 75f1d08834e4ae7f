"""A scanner designer's questions."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest

import sinobench
from sinobench.api.request import Request
from sinobench.api.sweeps import run_sweep
from sinobench.plugin.registry import Registry
from sinobench.runs import scoring

GRID = sinobench.Geometry(32, 18.75, 48)


def coarse(name):
    return replace(Registry().scenario(name), name="coarse", geometry=GRID)


@pytest.mark.slow
def test_less_coverage_needs_better_timing():
    """The trend of Surti and Karp (2008), Phys. Med. Biol. 53, 2911."""
    vary = {"arc_degrees": [90, 120, 180], "tof_ps": [150, 300, 600, 1200, inf]}
    closed = {"arc_degrees": 180, "tof_ps": inf}
    rows = sinobench.sweep(
        "masked-mlem", vary, coarse("partial-ring"), against=closed, patients=3, slices=1, out=None
    )
    gains = rows.pivot(index="tof_ps", columns="arc_degrees", values="psnr_difference")
    assert gains[90][inf] < gains[120][inf] < 0
    assert gains[90].is_monotonic_decreasing and gains[120].is_monotonic_decreasing
    half, two_thirds = (np.interp(0, -gains[arc], gains.index) for arc in (90, 120))
    assert 150 < half < two_thirds < 1200  # the timing that matches the closed ring


@pytest.mark.slow
def test_scanners_of_every_length_are_scored_on_the_same_slices(monkeypatch, tmp_path):
    truths, score = [], scoring.score

    def watch(plan, subject, *rest):
        truths.append(subject.truth.numpy())
        return score(plan, subject, *rest)

    monkeypatch.setattr(scoring, "score", watch)
    request = Request("masked-mlem", coarse("partial-ring-3d"), patients=1, out=tmp_path)
    run_sweep(request, {"length_mm": [75, 150]})
    short, long = truths
    assert len(long) == 9
    np.testing.assert_array_equal(short, long)

    run_sweep(request, {"length_mm": [75, 112.5, 150]})
    assert [len(truth) for truth in truths[2:]] == [9]  # the other two are stored
    run_sweep(request, {"length_mm": [75, 112.5]})
    assert [len(truth) for truth in truths[3:]] == [7, 7]
