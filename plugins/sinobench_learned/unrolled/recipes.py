"""How the unrolled network is trained."""

import sinobench
from sinobench_learned.training.loop import fit
from sinobench_learned.training.mixes import SLICE_MIX, VOLUME_MIX
from sinobench_learned.training.recipe import Recipe
from sinobench_learned.unrolled.model import Unrolled


def standard(stages: int = 6, width: int = 32) -> Unrolled:
    """Build a network for single 2D sinograms."""
    if stages < 1 or width < 8 or width % 8:
        raise sinobench.InputError("stages must be at least 1, and width a multiple of 8")
    return Unrolled({"stages": stages, "widths": [width, width * 3 // 2, width * 2, width * 3]})


def standard_3d(stages: int = 6, width: int = 32) -> Unrolled:
    """Build one that also takes tilts, time bins, neighbouring slices and the CT."""
    return Unrolled(standard(stages, width).config | {"volumetric": True})


RECIPES = (
    Recipe("standard-3d", standard_3d, VOLUME_MIX, 8, learning_rate=7e-4, steps=40_000, stacks=26),
    Recipe("standard", standard, SLICE_MIX, 8, learning_rate=1e-3, steps=40_000, stacks=16),
)


def train(request: sinobench.Training) -> None:
    fit(Unrolled, RECIPES, request)
