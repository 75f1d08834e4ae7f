"""Completing a sinogram with a trained model."""

from collections.abc import Sequence
from pathlib import Path

import torch

import sinobench
from sinobench_learned import WEIGHTS
from sinobench_learned.fallback import failed_slices
from sinobench_learned.network import has_bfloat16
from sinobench_learned.sd_control.latents import Codec, Condition, ResidualCodec
from sinobench_learned.sd_control.model import SdControl
from sinobench_learned.start import consistent

LATENTS_AT_ONCE = {"cpu": 16, "cuda": 1024}  # on a CPU, larger batches fall out of the cache


def load(device: torch.device, weights: Path = WEIGHTS / "sd-control") -> SdControl:
    return SdControl.load(weights, device)


@torch.no_grad()
def complete(
    scan: sinobench.Scan,
    model: SdControl,
    steps: int | None = None,
    samples: int | None = None,
    iterations: int = 300,
) -> sinobench.Sinogram:
    """Predict the counts in every bin, shaped like the scan's.

    Args:
        steps: DDIM steps per sample, 1 to 500. The default is the checkpoint's.
        samples: How many samples are averaged, 1 to 256. The default is the checkpoint's.
        iterations: Of masked MLEM after a compact model, on noise-free scans only.
    """
    steps = model.config["steps"] if steps is None else steps
    samples = model.config["samples"] if samples is None else samples
    if not (1 <= steps <= 500 and 1 <= samples <= 256):
        raise sinobench.InputError("steps must be from 1 to 500, and samples from 1 to 256")

    codec = model.frame(scan)
    planes = _sample(model, codec, scan.seeds, steps, samples)
    draws = None if scan.projector.binning else scan.factors * planes + scan.background
    spread = draws if samples > 1 else None
    if not isinstance(codec, ResidualCodec):
        return sinobench.Sinogram(scan.factors * planes.mean(0) + scan.background, spread)
    # The missing lines of every tilt and time bin are projections of one image.
    image = codec.hint.corrected(planes.mean(0).nan_to_num(0, 0, 0))
    failed = failed_slices(scan, image, codec.hint.image) | ~planes.sum((0, 2, 3)).isfinite()
    image = consistent(scan, codec.hint.image.where(failed[:, None, None], image), iterations)
    return sinobench.Sinogram(scan.expected(image), spread, failed)


def _sample(
    model: SdControl, codec: Codec, seeds: Sequence[int], steps: int, samples: int
) -> torch.Tensor:
    """Return each sample's line integrals, (samples, slices, views, bins)."""
    device, latents = codec.project.device, []
    size = max(1, LATENTS_AT_ONCE.get(device.type, 64) // samples)
    large = bool(model.vae) and device.type == "cuda"  # a compact model scores as on a CPU
    with torch.autocast("cuda", torch.bfloat16, enabled=large and has_bfloat16(device)):
        for first in range(0, len(seeds), size):
            part = slice(first, first + size)
            condition = Condition(*(item[part] for item in codec.condition))
            latents.append(model.sample(condition, seeds[part], steps, samples))
    return torch.stack([codec.decode(latent) for latent in torch.cat(latents, dim=1)])
