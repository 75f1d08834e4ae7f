"""An image-quality phantom after NEMA NU 2, and its metrics. docs/phantoms.md defines them."""

from functools import partial
from typing import Any

import sinobench

VERSION = 2  # increase when any voxel changes: stored results are keyed on it
SPHERES_MM = (10, 13, 17, 22, 28, 37)
TURNS_DEGREES = {f"turn-{degrees:03d}": degrees for degrees in range(0, 360, 60)}


def studies(split: str) -> list[str]:
    return list(TURNS_DEGREES) if split == "test" else []


def load(study: str, geometry: sinobench.Geometry) -> sinobench.Volume:
    from sinobench_datasets.nema import phantom

    degrees = TURNS_DEGREES[sinobench.one_of("study of nema", study, TURNS_DEGREES)]
    return phantom.draw(phantom.place_spheres(SPHERES_MM, degrees), geometry, seed=degrees)


def fingerprint(study: str) -> str:
    return f"nema-v{VERSION}/{study}"


def _contrast_recovery(outcome: sinobench.Outcome, diameter_mm: float) -> float | None:
    from sinobench_datasets.nema.metrics import contrast_recovery

    return contrast_recovery(outcome, diameter_mm)


def _is_nema(subject: Any) -> bool:
    from sinobench_datasets.nema.phantom import Phantom

    return isinstance(subject.volume, Phantom)


NEMA = sinobench.Dataset(
    "nema",
    studies,
    load,
    fingerprint,
    summary="A NEMA-style image-quality phantom with six spheres at 4:1, in six positions",
    synthetic=True,
)

NEMA_METRICS = [
    *(
        sinobench.Metric(
            f"crc_{mm}mm",
            partial(_contrast_recovery, diameter_mm=mm),
            best=100.0,
            unit="%",
            summary=f"On nema, the share of the {mm} mm sphere's true contrast that is recovered",
            whole_study=_is_nema,
        )
        for mm in SPHERES_MM
    ),
    sinobench.Metric(
        "background_variability",
        "sinobench_datasets.nema.metrics:background_variability",
        best="lower",
        unit="%",
        summary="On nema, the coefficient of variation of the means of 10 mm background regions",
        whole_study=_is_nema,
    ),
]
