"""Reconstructing with a trained network."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import torch

import sinobench
from sinobench_learned import REACH, WEIGHTS
from sinobench_learned.fallback import failed_slices
from sinobench_learned.slabs import Slabs
from sinobench_learned.start import consistent, levelled
from sinobench_learned.unrolled.inputs import Inputs, Mirror
from sinobench_learned.unrolled.model import Unrolled
from sinobench_learned.unrolled.regrid import coarsened, enlarged

SLICES_AT_ONCE = 26  # on every device, since a batch shares its start's iterations and its window
MIRRORS = Mirror(), Mirror(x=True, z=True), Mirror(y=True, z=True), Mirror(x=True, y=True)


def load(device: torch.device, weights: Path = WEIGHTS / "unrolled") -> Unrolled:
    return Unrolled.load(weights, device)


@torch.no_grad()
def reconstruct(
    scan: sinobench.Scan,
    model: Unrolled,
    output: Literal["image", "sinogram"] = "image",
    mirrors: Literal[1, 2, 4] = 4,
    iterations: int = 500,
) -> sinobench.Image | sinobench.Sinogram:
    """Reconstruct a scan with the network. Where that fails, masked MLEM takes its place.

    Args:
        output: The image, (slices, rows, columns), or its expected counts, shaped like the scan's.
        mirrors: How many reflections of the scan are reconstructed and averaged.
        iterations: Of masked MLEM after the network, on noise-free scans only.
    """
    coarse, shrink = coarsened(scan)
    start, image = coarse.sinogram.new_empty((2, len(scan), *coarse.projector.geometry.image_shape))
    for given, kept in _batches(coarse, model.volumetric):
        first = model.start(part := coarse.view(given))
        inputs = Inputs(part, first, model.volumetric)
        total = sum([*model.images(inputs, mirror)][-1] for mirror in MIRRORS[:mirrors])
        mean = (total * inputs.scale / mirrors).clamp_(min=0)
        rows = slice(kept.start - given.start, kept.stop - given.start)
        start[kept], image[kept] = first[rows], mean[rows]
    failed = failed_slices(coarse, image, start)
    if scan.noisy and model.volumetric:
        image = levelled(coarse, start.where(failed[:, None, None], image))
    image = enlarged(image, shrink, scan.projector)
    if failed.any():
        image = scan.mlem().where(failed[:, None, None], image)
    image = consistent(scan, image, iterations)
    if output == "image":
        return sinobench.Image(image, fallback=failed)
    return sinobench.Sinogram(scan.expected(image), fallback=failed)


def _batches(scan: sinobench.Scan, volumetric: bool) -> Iterator[tuple[slice, slice]]:
    """Yield the slices that the network is given at once, and those of them that are kept."""
    size = len(scan) if scan.projector.oblique else SLICES_AT_ONCE
    slabs, overlap = Slabs(scan).ranges, REACH
    if not volumetric or len(slabs) == len(scan):
        slabs, overlap = [slice(0, len(scan))], 0
    for slab in slabs:
        for first in range(slab.start, slab.stop, size):
            last = min(first + size, slab.stop)
            given = slice(max(slab.start, first - overlap), min(last + overlap, slab.stop))
            yield given, slice(first, last)
