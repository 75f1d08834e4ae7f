"""A study on a scenario's grid: the truth for simulation and for metrics."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from sinobench.acquisition.resample import centred, mostly_inside, on_grid, resample, resliced
from sinobench.contract.volume import WATER_PER_MM, Volume
from sinobench.errors import InputError
from sinobench.tomography.geometry import Geometry, Slab
from sinobench.tomography.matrix import coordinates_mm

EMPTY_SLICE = 0.01  # of the mean slice's activity
OUTLINE_LEVEL = 0.2  # of the tissue level
OUTLINE_SIGMA_MM = 5.0
STRAY_SHARE = 0.002  # of the body's activity, which may lie beyond its extent
WATER_MARGIN_MM, WATER_STEP_MM = 20.0, 20.0


def _shared[T](compute: Callable[[Subject], T]) -> Callable[[Subject], T]:
    """Compute a property of the whole volume once, whichever slices are scored."""

    @wraps(compute)
    def cached(subject: Subject) -> T:
        if compute.__name__ not in subject.shared:
            subject.shared[compute.__name__] = compute(subject)
        return subject.shared[compute.__name__]

    return cached


@dataclass(frozen=True, eq=False)
class Subject:
    """A study's whole volume on one grid, and the choice of slices that are scored.

    Attributes:
        study: The id, from which gaps and noise are seeded.
        volume: The study, centred if the grid would cut it, and in 3D with the scanner's slices.
        geometry: The grid.
        activity: Every slice on that grid, on the CPU.
        active: The indices of the slices that hold over 1 % of the mean slice's activity.
        scored: The indices of the active slices that are scored.
        device: Where `truth` and `body` are.
        shared: What has been computed from the whole volume. Its slabs share it.
    """

    study: str
    volume: Volume
    geometry: Geometry
    activity: torch.Tensor
    active: np.ndarray
    scored: np.ndarray
    device: torch.device
    shared: dict[object, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def prepare(
        cls,
        study: str,
        volume: Volume,
        geometry: Geometry,
        slices: int | None = None,
        device: torch.device | str = "cpu",
    ) -> Subject:
        """Resample a volume and choose `slices` evenly spaced active slices, or all of them."""
        volume = centred(study, volume, geometry)
        if isinstance(geometry, Slab):
            volume = resliced(volume, geometry)
        activity = resample(volume.activity, volume.voxel_mm[1:], geometry).clamp_(min=0)
        if on_grid(volume, geometry):  # then one copy of the voxels is enough
            volume = replace(volume, activity=activity.numpy())
        totals = activity.sum((1, 2)).numpy()
        scored = active = np.flatnonzero(totals > EMPTY_SLICE * totals.mean())
        if not len(active):
            raise InputError(f"{study}: there is no activity inside the field of view")
        if slices is not None and slices < len(active):
            scored = active[(2 * np.arange(slices) + 1) * len(active) // (2 * slices)]
        return cls(study, volume, geometry, activity, active, scored, torch.device(device))

    def slab_ranges(self, size: int) -> list[slice]:
        """Cut `scored` after every `size` slices, except where that would cut a lesion."""
        cuts = set(range(0, len(self.scored), size))
        for places, _, _ in self.lesions:
            cuts -= set(range(int(places.min()) + 1, int(places.max()) + 1))
        return [slice(*ends) for ends in pairwise([*sorted(cuts), len(self.scored)])]

    def slab(self, part: slice) -> Subject:
        """Return the subject with only the slices of one of its `slab_ranges` scored."""
        if part == slice(0, len(self.scored)):
            return self
        slab = replace(self, scored=self.scored[part])
        inside = (each for each in self.lesions if part.start <= each[0][0] < part.stop)
        lesions = [(places - part.start, rows, columns) for places, rows, columns in inside]
        vars(slab).update(body=self.body[part], lesions=lesions)  # the cached properties
        return slab

    @cached_property
    def truth(self) -> torch.Tensor:
        """The scored slices, (slices, rows, columns)."""
        return self.slices(self.scored)

    def slices(self, indices: np.ndarray) -> torch.Tensor:
        """Return some slices' activity on the device. It must not be changed."""
        adjacent = (np.diff(indices) == 1).all()  # then no copy is needed
        part = slice(indices[0], indices[-1] + 1) if adjacent else indices
        return self.activity[part].to(self.device)

    @property
    @_shared
    def peak(self) -> float:
        """The maximum of the whole volume."""
        return float(self.activity.max())

    @property
    @_shared
    def tissue_level(self) -> float:
        """Ordinary tissue's activity: the median of the voxels above half the volume's mean."""
        values = self.activity.numpy()
        least = values.mean() / 2
        tissue = np.concatenate([plane[plane > least] for plane in values])
        return float(np.median(tissue, overwrite_input=True))

    @cached_property
    def body(self) -> torch.Tensor:
        """True inside the body's outline, for the scored slices."""
        return self.outline(self.scored).to(self.device)

    @cached_property
    def lesions(self) -> list[tuple[torch.Tensor, ...]]:
        """For each 3D lesion in the scored slices, its voxels as indices into `truth`."""
        masks = self.volume.lesions
        if masks is None or not len(marked := np.flatnonzero(masks.any((1, 2)))):
            return []
        first, last = marked[0], marked[-1] + 1
        if not (footprint := self._on_grid(masks.max(0, keepdims=True))[0] > 0).any():
            return []
        ((down, across),) = ndimage.find_objects(footprint.int().numpy())
        parts = np.split(masks[first:last], range(32, last - first, 32))  # saves memory
        share = np.concatenate(
            [self._on_grid(part)[:, down, across].numpy().copy() for part in parts]
        )
        labels, _ = ndimage.label(mostly_inside(share), np.ones((3, 3, 3)))
        start, stop = np.searchsorted(self.scored, [first, last])
        found = ndimage.value_indices(labels[self.scored[start:stop] - first], ignore_value=0)
        corner = start, down.start, across.start
        return [
            tuple(
                torch.from_numpy(i + base).to(self.device)
                for i, base in zip(voxels, corner, strict=True)
            )
            for voxels in found.values()
        ]

    def outline(self, indices: np.ndarray) -> torch.Tensor:
        """Find where the raw and the smoothed activity pass a fifth of tissue's, and fill holes."""
        sigma = OUTLINE_SIGMA_MM / self.geometry.pixel_mm
        body = np.empty((len(indices), *self.geometry.image_shape), bool)
        for out, index in zip(body, indices, strict=True):
            raw = self.activity[index].numpy()
            least = np.minimum(raw, ndimage.gaussian_filter(raw, sigma))
            air = np.pad(least <= OUTLINE_LEVEL * self.tissue_level, 1, constant_values=True)
            regions, _ = ndimage.label(air)
            out[:] = regions[1:-1, 1:-1] != regions[0, 0]
        return torch.from_numpy(body)

    def attenuation(self, indices: np.ndarray) -> torch.Tensor:
        """Return some slices' attenuation per mm on the device: the study's own, or `water`."""
        if self.volume.attenuation is None:
            return self.water.to(self.device).expand(len(indices), -1, -1)
        return self._on_grid(self.volume.attenuation[indices]).to(self.device)

    @property
    @_shared
    def water(self) -> torch.Tensor:
        """The stand-in for a CT, (rows, columns): one elliptical cylinder of water about the axis.

        A method learns only its two semi-axes about the patient. It has the proportions of the
        body's extent, and encloses the body of every slice with a margin.
        """
        x, y = coordinates_mm(self.geometry)
        a, b = (self.extent(abs(axis)) + WATER_MARGIN_MM for axis in (x, y))
        scale = max(1, self.extent(np.hypot(x / a, y / b)))
        a, b = (np.ceil(scale * axis / WATER_STEP_MM) * WATER_STEP_MM for axis in (a, b))
        return torch.from_numpy(np.hypot(x / a, y / b) <= 1).float() * WATER_PER_MM

    def extent(self, distance: np.ndarray) -> float:
        """Return the body's greatest value in an image of distances, ignoring stray pixels."""
        values = distance.ravel()
        order = values.argsort()
        within = self._axial_sum.ravel()[order].cumsum()
        return float(values[order[np.searchsorted(within, (1 - STRAY_SHARE) * within[-1])]])

    @property
    @_shared
    def _axial_sum(self) -> np.ndarray:
        """The activity inside the body, summed along the axis."""
        least = OUTLINE_LEVEL * self.tissue_level
        sums = [(part * (part > least)).sum(0) for part in self.activity.split(32)]
        return torch.stack(sums).sum(0).double().numpy()

    def _on_grid(self, slices: np.ndarray) -> torch.Tensor:
        return resample(slices, self.volume.voxel_mm[1:], self.geometry)
