"""Writing a study's reconstructions in its own coordinates, with a row for each lesion."""

import json
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from sinobench.acquisition.resample import affine_on_grid
from sinobench.acquisition.subject import Subject
from sinobench.errors import InputError, naming
from sinobench.files import replacing
from sinobench.io.images.nifti import write_nifti
from sinobench.runs.image_folder import ImageFile, RunFiles
from sinobench.runs.lesions import lesion_labels


@dataclass(eq=False)
class StudyWriter:
    """Writes one subject's images on its grid. Slices that are not scored are zero.

    `files` says where, by the method's spec. A method that it lacks is not saved.
    """

    subject: Subject
    files: Mapping[str, RunFiles]
    _truth_written: bool = field(default=False, init=False)

    def write(self, spec: str, draw: int, image: Tensor) -> None:
        """Write the scored slices of a draw, counted from 0, and with the first the truth."""
        if not (files := self.files.get(spec)):
            return
        file, subject = files.draws[draw], self.subject
        if not file.path.parent.is_dir():
            raise InputError(f"{platform.node()} does not see the folder {file.path.parent}")
        if not self._truth_written:
            if self._whole.lesions:
                self._write(files.lesions, lesion_labels(self._whole))
            else:
                files.lesions.path.unlink(missing_ok=True)
            self._write(files.truth, subject.activity.numpy())
            self._truth_written = True

        values = np.zeros(subject.activity.shape, np.float32)
        values[subject.scored] = image.numpy(force=True)
        rows = [files.names | {"draw": draw + 1} | row for row in self._lesion_rows(values)]
        with naming(f"cannot write {file.rows_file}"), replacing(file.rows_file) as temporary:
            temporary.write_text(json.dumps({"description": file.description, "lesions": rows}))
        self._write(file, values)

    @cached_property
    def _whole(self) -> Subject:
        """The subject with every slice scored, so that lesions are whole and keep their numbers."""
        return replace(self.subject, scored=np.arange(len(self.subject.activity)))

    @cached_property
    def _affine(self) -> np.ndarray:
        return affine_on_grid(self.subject.volume, self.subject.geometry)

    def _write(self, file: ImageFile, values: np.ndarray) -> None:
        with naming(f"cannot write {file.path}"):
            write_nifti(file.path, values, self._affine, file.description)

    def _lesion_rows(self, image: np.ndarray) -> Iterator[dict[str, Any]]:
        """Yield each scored lesion's whole size and centre, and its errors in the scored slices."""
        truth, voxel_ml = self.subject.activity.numpy(), abs(np.linalg.det(self._affine)) / 1000
        for number, voxels in enumerate(self._whole.lesions, start=1):
            indices = np.array([axis.numpy(force=True) for axis in voxels])
            scored = indices[:, np.isin(indices[0], self.subject.scored)]
            if not scored.size:
                continue
            volume_ml = float(indices.shape[1] * voxel_ml)
            left, posterior, superior, _ = (self._affine @ [*indices.mean(1), 1]).tolist()
            row = {
                "lesion": number,
                "volume_ml": volume_ml,
                "diameter_mm": (6000 * volume_ml / np.pi) ** (1 / 3),
                "voxels": indices.shape[1],
                "scored_voxels": scored.shape[1],
                "slice": int(np.bincount(scored[0]).argmax()),
                "left_mm": left,
                "posterior_mm": posterior,
                "superior_mm": superior,
            }
            for name in ("max", "mean"):
                true, found = (float(getattr(values[*scored], name)()) for values in (truth, image))
                bias = 100 * (found / true - 1) if true > 0 else None
                row |= {f"true_{name}": true, name: found, f"suv{name}_bias": bias}
            yield row
