"""Generate a study's volume from its id."""

import numpy as np

import sinobench
from sinobench_datasets.phantoms.body import draw_body
from sinobench_datasets.phantoms.ids import PATIENTS, Study
from sinobench_datasets.phantoms.patient import (
    ABOVE_HEAD,
    CHIN,
    FOREHEAD,
    THIGH,
    Patient,
    Slices,
    draw_metastases,
    scan_patient,
)
from sinobench_datasets.phantoms.raster import Posture
from sinobench_datasets.phantoms.training import training_study
from sinobench_datasets.phantoms.uptake import draw_lesions, draw_uptake

SLAB_SLICES, SLICE_MM = 8, 3.0


def load(study: Study, geometry: sinobench.Geometry) -> sinobench.Volume:
    rng = np.random.default_rng(study.entropy)
    if study.stream == "train":
        return training_study(rng, geometry)
    return _slab(rng, study.index, geometry)


def whole_body(seed: int, geometry: sinobench.Geometry) -> sinobench.Volume:
    """Generate a patient from thigh to head in 3 mm slices, outside every split."""
    rng = np.random.default_rng(Study("whole", 0, seed).entropy)
    body = draw_body(rng)
    uptake = draw_uptake(rng, body)
    lesions = draw_lesions(rng, uptake, body.stature * rng.uniform(THIGH, CHIN, rng.integers(2, 9)))
    first, last = body.stature * THIGH, body.stature * ABOVE_HEAD
    slices = Slices.of(geometry, (first + last) / 2, SLICE_MM, int((last - first) / SLICE_MM))
    return scan_patient(rng, Patient(uptake, lesions, Posture.draw(rng)), slices, geometry)


def _slab(rng: np.random.Generator, index: int, geometry: sinobench.Geometry) -> sinobench.Volume:
    """Generate a whole FDG patient's slab. Consecutive indices sample heights all over the body."""
    body = draw_body(rng)
    uptake, posture = draw_uptake(rng, body), Posture.draw(rng)
    level = ((13 + 7 * index) % PATIENTS + rng.random()) / PATIENTS
    centre_mm = body.stature * (THIGH + level * (FOREHEAD - THIGH))
    healthy = index % 4 == 3
    count = 0 if healthy or centre_mm > body.stature * CHIN else rng.choice([1, 1, 2, 3])
    lesions = draw_lesions(rng, uptake, centre_mm + SLICE_MM * rng.uniform(-2, 2, count))
    if geometry.length_mm and not healthy:
        lesions += draw_metastases(rng, uptake, body.stature, centre_mm)
    slices = Slices.of(geometry, centre_mm, SLICE_MM, SLAB_SLICES)
    return scan_patient(rng, Patient(uptake, lesions, posture), slices, geometry)
