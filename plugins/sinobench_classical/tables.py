"""The methods' default settings, as `python -m sinobench_classical.tuning` prints them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

LEVELS = (1e3, 1e4, 1e5, 1e6, 1e8)
"""The count levels at which methods are tuned."""

RESOLUTION_MM = 5.0
"""The resolution at which the tables hold. Options that are lengths scale with it."""

MOST_ITERATIONS, NOISE_FREE_ITERATIONS = 150, 500
"""They bound the run time of the defaults. Without noise, ordered subsets make iterations cheap."""


@dataclass(frozen=True)
class Table:
    """A method's best settings.

    Attributes:
        values: Each option's value at each of `LEVELS`, and last without noise.
        with_timing: What some options are multiplied by for noisy data with time bins.
        in_3d: The same for noisy data with tilts.
    """

    values: Mapping[str, tuple[float, ...]]
    with_timing: Mapping[str, float] = field(default_factory=dict)
    in_3d: Mapping[str, float] = field(default_factory=dict)


TABLES = {
    "consistency": Table(
        values={
            "threshold": (0.032, 0.004, 0.00012, 1.5e-05, 4e-06, 2e-06),
            "iterations": (20, 20, 56, 140, 150, 150),
        },
    ),
    "reproject": Table(
        values={"iterations": (1.4, 29, 60, 71, 150, 500), "fwhm_mm": (6, 8.6, 6, 6, 6, 1)},
        with_timing={"iterations": 0.43, "fwhm_mm": 1},
        in_3d={"iterations": 1, "fwhm_mm": 0.8},
    ),
    "filtered-mlem": Table(
        values={
            "iterations": (8, 14, 16, 29, 140, 500),
            "fwhm_mm": (7.2, 7, 7, 8, 8, 1),
            "axial": (1, 1, 1, 1, 1, 0),
        },
        with_timing={"iterations": 1.2, "fwhm_mm": 1},
        in_3d={"iterations": 2, "fwhm_mm": 1},
    ),
    "map-rdp": Table(
        values={
            "beta_mm2": (4, 1.2, 0.4, 0.3, 0.02, 0.0005),
            "gamma_mm": (10, 10, 5, 10, 10, 10),
            "axial": (1, 1, 1, 1, 1, 0),
            "iterations": (60, 60, 70, 80, 100, 50),
        },
        with_timing={"beta_mm2": 2, "iterations": 0.6},
        in_3d={"beta_mm2": 1, "iterations": 0.8},
    ),
    "bowsher": Table(
        values={
            "beta_mm2": (4, 2.4, 0.8, 0.3, 0.04, 0.001),
            "gamma_mm": (5, 10, 5, 5, 10, 10),
            "axial": (1, 1, 1, 1, 1, 0),
            "iterations": (60, 60, 70, 80, 100, 50),
        },
        with_timing={"beta_mm2": 2, "iterations": 0.6},
        in_3d={"beta_mm2": 1, "iterations": 0.8},
    ),
    "map-tv": Table(
        values={
            "beta_mm": (0.2, 0.12, 0.04, 0.012, 0.001, 3e-05),
            "epsilon_per_mm": (0.16, 0.04, 0.04, 0.01, 0.01, 0.01),
            "axial": (1.5, 1, 1, 1, 1, 0),
            "iterations": (60, 60, 70, 80, 100, 50),
        },
        with_timing={"beta_mm": 2, "iterations": 0.6},
        in_3d={"beta_mm": 1, "iterations": 0.8},
    ),
}
