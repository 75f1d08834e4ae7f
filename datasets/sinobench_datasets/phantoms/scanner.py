"""Simulate a clinical image of true activity, with blur, noise and residual scatter."""

import numpy as np
import torch

import sinobench
from sinobench_datasets.imaging import WhiteNoise, blurred
from sinobench_datasets.phantoms.shapes import log_uniform

DETECTOR_FWHM_MM = 3.5  # the part of the blur that comes before the noise
FILTER_FWHM_MM, STANDARD_FILTER_MM = (4.0, 7.5), 5.5
SCATTER = (0.015, 0.18)  # the fraction left uncorrected
OSEM_CHANCE = 0.7
VIEWS, SUBSETS = 112, 7
RINGING_CHANCE = 0.25  # of a reconstruction that models the blur, and so overshoots at edges
AXIAL_NOISE_MM = (1.1, 1.9)  # the standard deviation of the noise's spread along the body
STANDARD_SLICE_MM = 3.0


def mask_fov(images: np.ndarray, geometry: sinobench.Geometry) -> np.ndarray:
    """Zero the pixels outside the field of view."""
    return images * sinobench.Projector(geometry).field_of_view.numpy()


def scan_image(
    rng: np.random.Generator,
    white: WhiteNoise,
    activity: np.ndarray,
    attenuation: np.ndarray,
    slice_mm: float,
    pixel_mm: float,
) -> np.ndarray:
    """Simulate a scanner of random resolution, sensitivity and noise type."""
    filter_mm = rng.uniform(*FILTER_FWHM_MM)
    image = blurred(activity, DETECTOR_FWHM_MM, pixel_mm)
    image += log_uniform(rng, *SCATTER) * blurred(activity, 60, pixel_mm)
    # Noisier scanners are given wider filters, and thicker slices hold more counts.
    gain = (filter_mm / STANDARD_FILTER_MM) ** 1.3 * (STANDARD_SLICE_MM / max(slice_mm, 2)) ** 0.5
    noise = _along_the_body(rng, white, slice_mm, gain)
    if rng.random() < OSEM_CHANCE:
        image = _reconstructed(rng, noise, image, attenuation, pixel_mm)
    else:
        image = _with_image_noise(rng, noise, image, pixel_mm)
    if rng.random() < RINGING_CHANCE:
        detail = blurred(image, 6, pixel_mm) - blurred(image, 12, pixel_mm)
        image = np.maximum(image + rng.uniform(0.2, 0.7) * detail, image / 2)
    return blurred(image, filter_mm, pixel_mm)


def _reconstructed(
    rng: np.random.Generator,
    noise: WhiteNoise,
    activity: np.ndarray,
    attenuation: np.ndarray,
    mm: float,
) -> np.ndarray:
    """OSEM of attenuated, noisy counts over a background of scatter and randoms."""
    project = sinobench.Projector(sinobench.Geometry(activity.shape[-1], views=VIEWS))  # in pixels
    counts_per_suv_mm2 = log_uniform(rng, 7, 50)
    iterations, floor_suv = int(rng.integers(2, 5)), log_uniform(rng, 0.015, 0.2)
    lines, depth = project(torch.from_numpy(np.stack([activity, attenuation])))
    factors = counts_per_suv_mm2 * mm**2 / VIEWS * torch.exp(-mm * depth)
    trues = factors * lines
    background = rng.uniform(0.2, 0.8) * trues.mean((1, 2), keepdim=True) + 0.1 * mm
    expected = trues + background
    # Unlike a Poisson draw, this uses the same random numbers however `expected` is rounded.
    counts = expected + expected.sqrt() * torch.from_numpy(noise(expected.shape))

    # A blurred image replaces the early iterations, which take time and add no noise.
    start = blurred(activity, 7, mm) + floor_suv
    return sinobench.mlem(
        counts.clamp(min=0),
        project,
        iterations=iterations,
        subsets=SUBSETS,
        factors=factors,
        background=background,
        start=torch.from_numpy(start),
    ).numpy()


def _with_image_noise(
    rng: np.random.Generator, noise: WhiteNoise, activity: np.ndarray, pixel_mm: float
) -> np.ndarray:
    """Add noise whose variance grows with activity, as in time-of-flight images."""
    sigma = log_uniform(rng, 0.55, 1.4) / max(pixel_mm, 2) / (activity + 0.5) ** 0.4
    return activity * np.exp(sigma * noise(activity.shape) - sigma**2 / 2)


def _along_the_body(
    rng: np.random.Generator, white: WhiteNoise, slice_mm: float, sd: float
) -> WhiteNoise:
    """Make noise of a standard deviation `sd`, which adjacent slices share in part."""
    spread = np.exp(-0.5 * (slice_mm / rng.uniform(*AXIAL_NOISE_MM)) ** 2)
    weight = float(max(spread, rng.uniform(0, 0.15)))  # even thick slices may be filtered
    gain = sd / (1 + 2 * weight**2) ** 0.5

    def noise(shape: tuple[int, ...]) -> np.ndarray:
        draws = white((shape[0] + 2, *shape[1:]))
        return (gain * (draws[1:-1] + weight * (draws[:-2] + draws[2:]))).astype(np.float32)

    return noise
