"""Reconstructing a long stack in overlapping slabs, which bounds the memory."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

import sinobench
from sinobench_classical import REACH

SLICES = {"cpu": 64, "cuda": 256}  # in a slab, with its margins


def in_slabs[**P](
    method: Callable[Concatenate[sinobench.Scan, P], sinobench.Image],
) -> Callable[Concatenate[sinobench.Scan, P], sinobench.Image]:
    """Make a method work through a 2D scan a slab at a time. A 3D scan cannot be split."""

    @wraps(method)
    def split(scan: sinobench.Scan, /, *args: P.args, **options: P.kwargs) -> sinobench.Image:
        size = SLICES.get(scan.projector.device.type, SLICES["cpu"])
        if len(scan) <= size or scan.projector.oblique:
            return method(scan, *args, **options)
        images = scan.sinogram.new_empty((len(scan), *scan.projector.geometry.image_shape))
        for first in range(0, len(scan) - 2 * REACH, size - 2 * REACH):
            slab = method(scan.view(slice(first, first + size)), *args, **options).values
            skipped = REACH if first else 0  # the next slab overwrites this one's other margin
            images[first + skipped : first + size] = slab[skipped:]
        return sinobench.Image(images)

    return split
