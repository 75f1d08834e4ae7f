"""Applying a method to a scan: the one place where its contract is enforced."""

import random
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import torch

from sinobench.contract.scan import Image, Scan, Sinogram
from sinobench.errors import InputError, MethodError, Unsupported, describe
from sinobench.tomography.operators import as_tensor

BATCH_SIZE = {"cpu": 64, "cuda": 256}


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The image and the completed sinogram that a method made.

    Attributes:
        image: (slices, rows, columns).
        complete: Returns `sinogram`. An image's projection is computed only if it is asked for.
        track: "completion" if the method returned a `Sinogram`, otherwise "reconstruction".
        seconds: From scan to image, a completion's MLEM included.
        clipped: How many missing bins the method filled with a negative number.
        samples: A stochastic completion's draws, if all slices went in one batch.
        fallback: (slices,): 1 where the method fell back on a simpler one. None if it never does.
    """

    image: torch.Tensor
    complete: Callable[[], torch.Tensor]
    track: Literal["completion", "reconstruction"] = "completion"
    seconds: float = 0.0
    clipped: int = 0
    samples: object = None
    fallback: torch.Tensor | None = None

    @cached_property
    def sinogram(self) -> torch.Tensor:
        """The measured counts with the gap filled, shaped like the scan's."""
        return self.complete()


def apply_method(
    function: Callable[[Scan], object],
    scan: Scan,
    *,
    context: bool = False,
    batch_size: int | None = None,
) -> Reconstruction:
    """Run a method on copies of a scan's slices, a batch at a time.

    It gets all at once if it needs `context`, or if lines cross slices. A `Sinogram` has its
    measured bins restored and its negatives clipped, and goes through the scan's MLEM. When the
    GPU's memory runs out, the batch is halved.
    """
    projector = scan.projector
    together = context or projector.oblique
    size = len(scan) if together else batch_size or batch_size_on(projector.device)
    image = scan.sinogram.new_empty((len(scan), *projector.geometry.image_shape))
    done, batches, fills, fallback = 0, [], scan.sinogram, None
    while done < len(scan):
        part = slice(done, done + size)
        try:
            batch = _apply_to_batch(function, scan.view(part), image[part])
        except torch.OutOfMemoryError as error:
            if together or size == 1:
                raise MethodError(f"ran out of memory on {size} slices") from error
            size = max(1, min(size, len(scan) - done) // 2)
            continue
        if size >= len(scan):
            return batch
        fills = fills if done else torch.empty_like(fills)
        fills[part], done = batch.sinogram, done + size
        batches.append((batch.track, batch.seconds, batch.clipped))
        if batch.fallback is not None:
            fallback = image.new_zeros(len(scan)) if fallback is None else fallback
            fallback[part] = batch.fallback
    tracks, seconds, clipped = zip(*batches, strict=True)
    check_one_track(set(tracks))
    return Reconstruction(
        image, lambda: fills, tracks[0], sum(seconds), sum(clipped), None, fallback
    )


def batch_size_on(device: torch.device) -> int:
    return BATCH_SIZE.get(device.type, BATCH_SIZE["cpu"])


def check_one_track(tracks: Collection[str | None]) -> None:
    if len(tracks) > 1:
        raise MethodError("returned a Sinogram for some scans and an Image for others")


def _apply_to_batch(
    function: Callable[[Scan], object], scan: Scan, image: torch.Tensor
) -> Reconstruction:
    """Apply a method to a copy of the scan, and write its image into `image`."""
    copies = [scan[:]]
    start = time.perf_counter()
    output = call_method(function, copies.pop())  # so that the copy is freed on return
    if isinstance(output, Image):
        image.copy_(output.values)
        seconds, projected = time.perf_counter() - start, partial(_projected, image, scan)
        return Reconstruction(image, projected, "reconstruction", seconds, fallback=output.fallback)
    filled = scan.completed(output.values)
    image.copy_(filled.mlem())
    clipped = int(((output.values < 0) & ~scan.mask).count_nonzero())  # also waits for the GPU
    seconds = time.perf_counter() - start
    return Reconstruction(
        image,
        lambda: filled.sinogram,
        "completion",
        seconds,
        clipped,
        output.samples,
        output.fallback,
    )


def _projected(image: torch.Tensor, scan: Scan) -> torch.Tensor:
    """Return the sinogram of `scan.completed(scan.expected(image))`, in one stack's memory."""
    counts = scan.projector(image)
    torch.addcmul(scan.background, scan.factors, counts, out=counts).clamp_(min=0)
    return torch.where(scan.mask, scan.sinogram, counts, out=counts)


def call_method(function: Callable[[Scan], object], scan: Scan) -> Sinogram | Image:
    """Call a method, and check that its output has the right type and shape and is finite."""
    shape, device = tuple(scan.sinogram.shape), scan.projector.device
    try:
        with _seeded(scan.seeds[0], device):
            output = function(scan)
    except Unsupported, InputError, torch.OutOfMemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise MethodError(describe(error)) from error

    if not isinstance(output, Sinogram | Image):
        raise MethodError(
            f"returned {type(output).__name__}, not a sinobench.Sinogram or sinobench.Image"
        )
    kind = type(output).__name__
    if isinstance(output, Image):
        shape = (shape[0], *scan.projector.geometry.image_shape)
    try:
        values = as_tensor(output.values).detach().to(device, torch.float32)
        fallback = None if output.fallback is None else as_tensor(output.fallback).bool().to(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise MethodError(f"its {kind} holds no tensor: {describe(error)}") from error
    if values.shape != shape:
        raise MethodError(f"its {kind} has shape {tuple(values.shape)}, not {shape}")
    if not (values.amax() - values.amin()).isfinite():
        raise MethodError(f"its {kind} holds NaN or infinity")
    if fallback is not None and fallback.shape != shape[:1]:
        raise MethodError(f"its fallback has shape {tuple(fallback.shape)}, not {shape[:1]}")
    return replace(output, values=values, fallback=fallback)


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Within the block, seed all global generators, and make float32 the default."""
    dtype = torch.get_default_dtype()
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.manual_seed(seed)
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)
            random.setstate(python_state)
            np.random.set_state(numpy_state)
