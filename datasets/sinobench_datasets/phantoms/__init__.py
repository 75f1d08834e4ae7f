"""Seeded whole-body FDG patients. docs/phantoms.md describes them."""

import sinobench
from sinobench_datasets.phantoms.ids import Study, studies

VERSION = 3  # increase when any voxel changes: stored results are keyed on it


def load(study: str, geometry: sinobench.Geometry) -> sinobench.Volume:
    from sinobench_datasets.phantoms import generate

    return generate.load(Study.parse(study), geometry)


def fingerprint(study: str) -> str:
    return f"phantoms-v{VERSION}/{study}"


PHANTOMS = sinobench.Dataset(
    "phantoms",
    studies,
    load,
    fingerprint,
    summary="Generated whole-body FDG patients: 24 test slabs, and training without limit",
    synthetic=True,
    fresh=lambda seed, index: f"fresh-{seed}-{index}",
)
