"""A study's lesions, one by one."""

import numpy as np

from sinobench.acquisition.subject import Subject


def lesion_labels(subject: Subject) -> np.ndarray:
    """Return the scored slices with each lesion's number, counted from 1, and 0 elsewhere."""
    labels = np.zeros((len(subject.scored), *subject.geometry.image_shape), np.int32)
    for number, voxels in enumerate(subject.lesions, start=1):
        labels[tuple(axis.numpy(force=True) for axis in voxels)] = number
    return labels
