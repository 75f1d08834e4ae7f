"""Some test phantoms as GATE recorded them. docs/gate.md describes them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import sinobench
from sinobench_datasets.phantoms import PHANTOMS

if TYPE_CHECKING:
    import numpy as np

FOLDER = Path(__file__).parent
STUDIES = ("test-00", "test-01", "test-04", "test-06", "test-09", "test-10")  # pelvis to neck
SCENARIO = next(each for each in sinobench.STANDARD_SCENARIOS if each.name == "walk-through-3d")
COUNTS, ATTENUATION, CHECKSUM = "counts.npz", "attenuation.nii.gz", "checksum.json"
SUMS = 32
TOLERANCE = 0.005  # of the truth's norm


def checksum(activity: np.ndarray) -> np.ndarray:
    """Deal the voxels into a few sums, with random signs.

    The distance between two images' sums estimates that between the images. Unlike a hash, it can
    tell another machine's rounding from another patient.
    """
    import numpy as np

    dealt = np.random.default_rng(0).integers(2 * SUMS, size=activity.size)
    return np.subtract(*np.bincount(dealt, activity.ravel(), 2 * SUMS).reshape(2, SUMS))


def load(study: str, geometry: sinobench.Geometry) -> sinobench.Volume:
    """Generate the truth again, on the grid that it was simulated on."""
    import numpy as np

    folder = FOLDER / sinobench.one_of("study", study, STUDIES)
    volume = PHANTOMS.load(study, SCENARIO.grid)
    stored = json.loads((folder / CHECKSUM).read_text())["sums"]
    difference = np.linalg.norm(checksum(volume.activity) - stored) / np.linalg.norm(stored)
    if not difference < TOLERANCE:
        raise sinobench.InputError(
            f"the phantom {study}, as generated here, differs by {difference:.1%} from the one "
            "that GATE simulated, so it cannot be the truth"
        )
    recording = sinobench.Recording(folder / COUNTS, folder / ATTENUATION, SCENARIO)
    return replace(volume, recording=recording)


def fingerprint(study: str) -> str:
    folder = FOLDER / sinobench.one_of("study", study, STUDIES)
    files = sinobench.hash_files([folder / COUNTS, folder / ATTENUATION])
    return sinobench.hash_values(files, PHANTOMS.fingerprint(study))


GATE = sinobench.Dataset(
    "gate",
    lambda split: list(STUDIES) if split == "test" else [],
    load,
    fingerprint,
    summary=f"{len(STUDIES)} test phantoms in {SCENARIO.name}, 500,000 coincidences each from GATE",
    recorded=True,
    scenario=SCENARIO,
)
