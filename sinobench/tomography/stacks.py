"""Working on large stacks of data without filling out their broadcast axes or copying them."""

import numpy as np
import torch
from torch import Tensor


def distinct(values: Tensor, axes: int | None = None) -> Tensor:
    """Shrink the broadcast axes, or those among the first `axes`, to a length of one."""
    return values[tuple(slice(None if stride else 1) for stride in values.stride()[:axes])]


def stacked(stacks: list[Tensor]) -> Tensor:
    """Join stacks of slices. A single one is not copied."""
    return stacks[0] if len(stacks) == 1 else torch.cat(stacks)


def multiply_over(values: Tensor, factor: Tensor) -> Tensor:
    """Return the product. It overwrites `values`, unless they have to be broadcast."""
    shape = np.broadcast_shapes(values.shape, factor.shape)
    fits = values.shape == shape and values.is_contiguous()
    return torch.mul(values, factor, out=values if fits else values.new_empty(shape))
