"""What is stored about a run. These records are the result format."""

from dataclasses import dataclass, field
from math import inf
from numbers import Integral
from typing import Any

from sinobench.errors import InputError
from sinobench.files import hash_values

MAX_DRAWS = 10_000
LESION_METRICS = ("detectability", "lesion_response")  # these need `Sampling.lesion_response`


def whole_number(name: str, value: object, low: float = -inf, high: float = inf) -> int:
    """Return an argument as an `int`. Refuse any other type, and a value out of range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r:.40}")
    if not low <= int(value) <= high:
        bounds = f"at least {low}" if high == inf else f"from {low} to {high}"
        raise InputError(f"{name} must be {bounds}, not {value}")
    return int(value)


@dataclass(frozen=True)
class Sampling:
    """Which slices are scored and how often. `slices` is per study; None takes them all."""

    slices: int | None = None
    draws: int = 1
    seed: int = 0
    lesion_response: bool = False

    def __post_init__(self) -> None:
        # NumPy's integers and booleans do not go into JSON.
        if self.slices is not None:
            object.__setattr__(self, "slices", whole_number("slices", self.slices, 1))
        object.__setattr__(self, "draws", whole_number("draws", self.draws, 1, MAX_DRAWS))
        object.__setattr__(self, "seed", whole_number("seed", self.seed))
        object.__setattr__(self, "lesion_response", bool(self.lesion_response))

    @property
    def changed(self) -> dict[str, int]:
        """Those of `slices`, `draws` and `seed` that differ from their defaults."""
        values = {name: getattr(self, name) for name in ("slices", "draws", "seed")}
        return {name: value for name, value in values.items() if value != getattr(Sampling, name)}


@dataclass(frozen=True)
class Setup:
    """One method in one scenario on one data set: all that is common to its studies.

    Attributes:
        method: The name and options as they were typed.
        label: The row's name in tables.
        role: "method", "baseline" (gains are over these) or "reference" (sees the truth).
        about: The method's `version`, `summary`, `citation` and `training_data`, and the data
            set's `data_summary` and `data_citation`.
        identity: All that a score depends on, but for the study and the sampling: `protocol`,
            `name`, `version`, `options`, the hashes of `source`, `weights` and the `data`
            set's code, the `scenario`'s settings, and each of the `metrics` with its version.
    """

    method: str
    label: str
    role: str
    scenario: str
    dataset: str
    sampling: Sampling
    about: dict[str, str]
    identity: dict[str, Any]

    @property
    def key(self) -> str:
        return hash_values(self.identity, vars(self.sampling))


@dataclass(frozen=True)
class Result:
    """One study's scores, averaged over its slices and draws.

    Attributes:
        fingerprint: The hash of the study's data.
        slices: How many were scored in each draw.
        seconds: The method's time for one draw, from scan to image.
        track: "completion" or "reconstruction"; None if the scenario is unsupported.
        unsupported: The method's reason for declining.
        slice_psnr: For each draw, the PSNR of each scored slice, whose indices are `scored`.
        clipped_bins: How many missing bins were filled with a negative number, in all draws.
        environment: Versions, device and hardware.
        created: When, in UTC.
        calibration: For GATE's data, the counts' scale against the truth; see `CalibratedScans`.
    """

    study: str
    fingerprint: str
    slices: int
    seconds: float
    metrics: dict[str, float]
    track: str | None
    unsupported: str | None
    scored: list[int]
    slice_psnr: list[list[float]]
    clipped_bins: int
    environment: dict[str, str]
    created: str
    calibration: float | None = None


@dataclass
class Run:
    """A setup, the studies that were asked for, and their results so far.

    Attributes:
        split: Where the studies came from.
        whole_split: Whether they are all of that split's studies.
        studies: The fingerprint of each, by id, in order.
        trained_on: Those of their patients that the method's checkpoint was trained on.
        results: By study id.
        failures: The cause, by study id. Failures are not stored, so a rerun tries again.
    """

    setup: Setup
    split: str
    whole_split: bool
    studies: dict[str, str]
    trained_on: list[str]
    results: dict[str, Result] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        return all(study in self.results for study in self.studies)

    @property
    def unsupported(self) -> str | None:
        return next((r.unsupported for r in self.results.values() if r.unsupported), None)

    @property
    def track(self) -> str | None:
        return next((result.track for result in self.results.values()), None)
