"""A scan on large pixels, which is all that scatter needs and is quick to reconstruct."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from sinobench.acquisition.measured.background.single_scatter import Patient
from sinobench.acquisition.measured.stacks import BEYOND, Beyond
from sinobench.contract.scan import Scan
from sinobench.contract.volume import WATER_PER_MM
from sinobench.tomography.em import mlem
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.overlap import overlaps
from sinobench.tomography.projector import Projector
from sinobench.tomography.volume_projector import VolumeProjector

PIXELS = 41
ITERATIONS = 8  # with momentum
BODY_PER_MM = 0.15 * WATER_PER_MM
SOURCE_LEVEL = 0.3  # of the body's activity. Scatter puts less than this in the air around it
TAIL_PIXELS = 0.02  # the longest path through the support that a bin in the tails may have
THIN = 0.1  # a length, as a share of the field of view
END_SHARE = 0.25  # of the slices, whose activity continues beyond an end
REBINNING_SLICES = 2  # how far SSRB moves a source along the axis, in coarse slices


@dataclass(frozen=True, eq=False)
class CoarseScan:
    """The sums of a scan's measured bins. Its images have the units of the scan's.

    Attributes:
        factors: With attenuation.
        sensitivity: The factors without attenuation.
        known: The background that the scan has already.
        per_mm: The attenuation image.
    """

    projector: Projector
    counts: np.ndarray
    factors: np.ndarray
    sensitivity: np.ndarray
    known: np.ndarray
    per_mm: np.ndarray
    slice_mm: float
    noisy: bool

    @classmethod
    def of(cls, scan: Scan, sensitivity: np.ndarray, slice_mm: float) -> CoarseScan:
        assert scan.attenuation is not None
        fine, binning = scan.projector.geometry, scan.projector.binning
        pixels = min(fine.pixels, PIXELS)
        ratio = fine.pixels / pixels
        bins = 2 * ceil(fine.bins // 2 / ratio) + 1
        geometry = Geometry(pixels, fine.pixel_mm * ratio, fine.views, bins)
        slices = int(np.clip(round(len(scan) * slice_mm / geometry.pixel_mm), 1, len(scan)))
        along = _shares(len(scan), slices, slices / len(scan), 0)
        across, thick_mm = _centred_shares(fine.bins, bins, ratio), len(scan) * slice_mm / slices

        def add_up(stack: np.ndarray) -> np.ndarray:
            planes = zip(stack, scan.mask.numpy(), strict=True)
            narrow = [(plane * mask).reshape(-1, fine.bins) @ across for plane, mask in planes]
            return np.tensordot(along.T, narrow, 1).reshape(slices, *stack.shape[1:-1], bins)

        projector = Projector(geometry)
        if binning:
            projector = VolumeProjector(geometry, replace(binning, slice_mm=thick_mm))
        return cls(
            projector,
            counts=add_up(scan.sinogram.numpy()),
            factors=add_up(scan.factors.numpy()) * ratio,
            sensitivity=add_up(sensitivity) * ratio,
            known=add_up(scan.background.numpy()),
            per_mm=_averaged(scan.attenuation.numpy(), slices, pixels, slice_mm / thick_mm),
            slice_mm=thick_mm,
            noisy=scan.noisy,
        )

    @property
    def thin(self) -> bool:
        """Whether the slices are too few to be a whole scanner's."""
        geometry = self.projector.geometry
        return len(self.per_mm) * self.slice_mm < THIN * geometry.pixels * geometry.pixel_mm

    def unexplained(self, randoms: float) -> float:
        """Return the counts that are left for trues and scatter, at a level of randoms."""
        return max(total(self.counts) - total(self.known) - randoms * total(self.sensitivity), 0)

    def project(self, image: np.ndarray) -> np.ndarray:
        return self.projector(torch.from_numpy(image).float()).numpy()

    def reconstruct(
        self, estimated: np.ndarray, start: np.ndarray | None = None, iterations: int = ITERATIONS
    ) -> np.ndarray:
        """Run MLEM, with the `estimated` counts added to the known background."""
        counts, factors, background = map(
            torch.from_numpy, (self.counts, self.factors, self.known + estimated)
        )
        first = None if start is None else torch.from_numpy(start)
        options: dict[str, Any] = {"factors": factors, "background": background, "start": first}
        return mlem(counts, self.projector, iterations, momentum=True, **options).numpy()

    def patient(self, image: np.ndarray, beyond: Beyond | None) -> Patient:
        """Continue the images beyond each end, with that end's activity for each gram.

        A thin stack is taken to be cut from a long patient, whose ends look like its own.
        """
        sizes = self.projector.geometry.pixel_mm, self.slice_mm
        if beyond is None and self.thin:
            beyond = Beyond(self.per_mm[[0, -1], None], BEYOND * image.shape[1] * sizes[0])
        if beyond is None:
            return Patient(image, self.per_mm, *sizes)
        width, end = beyond.slab_mm / self.slice_mm, ceil(END_SHARE * len(image))
        slices = ceil(beyond.per_mm.shape[1] * width)
        low, high = (_averaged(each, slices, image.shape[1], width) for each in beyond.per_mm)
        first, last = (
            total(image[part][self.per_mm[part] > BODY_PER_MM]) / (total(self.per_mm[part]) or 1)
            for part in (np.s_[:end], np.s_[-end:])
        )
        activity = np.concatenate([first * low[::-1], image, last * high])
        return Patient(activity, np.concatenate([low[::-1], self.per_mm, high]), *sizes)

    def support(self, image: np.ndarray) -> np.ndarray:
        """Return where activity may be: the body, what `image` shows outside it, and a margin."""
        body = np.stack([ndimage.binary_fill_holes(p > BODY_PER_MM) for p in self.per_mm])
        smooth = ndimage.gaussian_filter(image.astype(float), 1)
        # The first is too high if the body is small, and the second if it has hot spots.
        level = min(smooth.sum() / max(body.sum(), 1), (smooth**2).sum() / (smooth.sum() or 1))
        return ndimage.binary_dilation(body | (smooth > SOURCE_LEVEL * level))

    def tails(self, support: np.ndarray) -> np.ndarray:
        """Return the measured bins that trues from the support hardly reach."""
        if not self.projector.binning:
            support = ndimage.maximum_filter1d(support, 2 * REBINNING_SLICES + 1, axis=0)
        return (self.project(support) < TAIL_PIXELS) & (self.sensitivity > 0)


def total(values: np.ndarray) -> float:
    return float(values.sum(dtype=float))


def _averaged(images: np.ndarray, slices: int, pixels: int, width: float) -> np.ndarray:
    """Average images over larger voxels. An old slice is `width` of a new one."""
    ratio = images.shape[1] / pixels
    within = _centred_shares(images.shape[1], pixels, ratio) / ratio
    along = _shares(len(images), slices, width, 0) * float(width)
    return np.tensordot(along.T, within.T @ images @ within, 1)


def _centred_shares(old: int, new: int, ratio: float) -> np.ndarray:
    return _shares(old, new, 1 / ratio, new // 2 + 0.5 - (old // 2 + 0.5) / ratio)


def _shares(old: int, new: int, width: float, first: float) -> np.ndarray:
    """Return (old, new): how cells of this width, which begin at `first`, lie in unit cells."""
    low = first + np.arange(old) * width
    return (overlaps(low, low + width, new) / width).astype(np.float32)
