"""A patient in the scanner: the activity and the material of each voxel."""

from dataclasses import dataclass
from itertools import product

import numba
import numpy as np
from scipy import ndimage

from sinobench.gate.detectors import Detectors, Solid

MATERIALS = {"G4_AIR": 0.0, "Lung": 0.00278, "G4_WATER": 0.0096, "G4_B-100_BONE": 0.01325}
"""Each one's attenuation coefficient at 511 keV, per mm."""


@dataclass(frozen=True, eq=False)
class Patient:
    """The voxels of one bed position.

    Attributes:
        activity: (slices, rows, columns), in any unit.
        materials: Each voxel's index in `MATERIALS`.
        affine: (4, 4), from such an index to the voxel's centre in GATE's frame. Slices, rows and
            columns run along z, y and x.
    """

    activity: np.ndarray
    materials: np.ndarray
    affine: np.ndarray

    @classmethod
    def between(
        cls, detectors: Detectors, activity: np.ndarray, per_mm: np.ndarray, affine: np.ndarray
    ) -> Patient:
        """Give each voxel the material nearest in attenuation, or air if it touches a detector."""
        levels = np.array(list(MATERIALS.values()))
        materials = np.digitize(per_mm, (levels[1:] + levels[:-1]) / 2).astype(np.uint8)
        patient = cls(activity, materials, affine)
        pixels = np.moveaxis(np.indices((1, *activity.shape[1:])), 0, -1)
        for row, column in product((-0.5, 0.5), repeat=2):
            corners = patient.points_mm(np.add(pixels, [0, row, column]))
            materials *= detectors.reach_mm(corners) < detectors.face_mm
        return patient

    @property
    def attenuation(self) -> np.ndarray:
        """The materials' attenuation per mm."""
        return np.array(list(MATERIALS.values()), np.float32)[self.materials]

    def points_mm(self, indices: np.ndarray) -> np.ndarray:
        """Turn (..., 3) indices, which need not be whole, into x, y and z."""
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    def decays_mm(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the places of `count` decays, as (count, xyz), in the order of their voxels."""
        voxels = np.argwhere(self.activity > 0)
        weights = self.activity[self.activity > 0].astype(float)
        decays = rng.multinomial(count, weights / weights.sum())
        centres = np.repeat(self.points_mm(voxels).astype(np.float32), decays, axis=0)
        size_mm = self.affine[:3, :3].sum(1).astype(np.float32)
        return centres + (rng.random((count, 3), np.float32) - 0.5) * size_mm

    def solids(self) -> list[Solid]:
        """Describe all but the air as boxes of one material each.

        Unlike GATE's image volume, they fit between any detectors that the patient fits between,
        and a photon crosses them in a third of the steps.
        """
        padded = np.pad(self.materials, 1)
        tissues = range(1, len(MATERIALS))
        depth = np.sum([ndimage.distance_transform_cdt(padded == m) for m in tissues], axis=0)
        seeds = np.argwhere(padded)[np.argsort(-depth[padded > 0], kind="stable")]
        boxes = _grow_boxes(padded, seeds)
        lows, highs = boxes[:, 1:4] - 1, boxes[:, 4:] - 1
        kinds, kind = np.unique(np.c_[boxes[:, 0], highs - lows], axis=0, return_inverse=True)
        centres_mm = self.points_mm((lows + highs - 1) / 2)
        return [
            {
                "kind": "Box",
                "material": list(MATERIALS)[material],
                "size": (self.affine[:3, :3] @ voxels).tolist(),
                "translation": centres_mm[kind == number].tolist(),
            }
            for number, (material, *voxels) in enumerate(kinds)
        ]


@numba.njit(cache=True)
def _grow_boxes(left: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Grow a box about each seed that is still left, until every face meets another material.

    `left` has a border of zeros, and is emptied. Each row of the result is a material, the box's
    first indices, and those just past it.
    """
    boxes, count = np.empty((len(seeds), 7), np.int64), 0
    for seed in seeds:
        material = left[seed[0], seed[1], seed[2]]
        if not material:
            continue
        low, high, growing = seed.copy(), seed + 1, np.ones(6, np.bool_)
        while growing.any():
            for face in np.flatnonzero(growing):
                axis, a, b = face // 2, low.copy(), high.copy()
                a[axis] = high[axis] if face % 2 else low[axis] - 1
                b[axis] = a[axis] + 1
                growing[face] = (left[a[0] : b[0], a[1] : b[1], a[2] : b[2]] == material).all()
                if growing[face]:
                    low[axis], high[axis] = min(low[axis], a[axis]), max(high[axis], b[axis])
        left[low[0] : high[0], low[1] : high[1], low[2] : high[2]] = 0
        boxes[count, 0] = material
        for i in range(3):
            boxes[count, 1 + i], boxes[count, 4 + i] = low[i], high[i]
        count += 1
    return boxes[:count]
