"""A request with its names resolved. Planning imports neither torch nor any method."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sinobench.contract.dataset import Dataset, patient_of
from sinobench.contract.method import Method
from sinobench.contract.volume import Volume
from sinobench.errors import InputError, describe
from sinobench.files import hash_values
from sinobench.plugin.choice import Choice
from sinobench.plugin.registry import Registry
from sinobench.plugin.sources import top_module
from sinobench.runs.records import Run, Sampling, Setup
from sinobench.scanners.recorded import check_one_recording, in_3d
from sinobench.scanners.scenario import PROTOCOL_VERSION, Scenario
from sinobench.tomography.geometry import Geometry

CEILING = "map-rdp"
"""The best method without learning. Under noise, it is a fairer ceiling than plain MLEM."""

REFERENCES = (
    Method(
        "full-angle MLEM",
        "sinobench.runs.references:full_angle",
        summary="No bin missing",
        volumetric=True,
    ),
    Method(
        "gap as expected",
        "sinobench.runs.references:expected_fill",
        summary="The gap filled with its expected counts",
        volumetric=True,
    ),
    Method(
        f"full-angle {CEILING}",
        "sinobench.runs.references:ceiling",
        summary="The best classical method, with no bin missing",
        context=True,
        reach=6,
        volumetric=True,
    ),
)
"""These take the whole `Acquisition`, where a method takes only its scan."""

REFERENCE_CHOICES = tuple(Choice(each.name, each, plugin_files=()) for each in REFERENCES)

RECORDED_NOTE = (
    "Recorded by GATE, with no check on fresh patients. Scatter and randoms are estimated. One "
    "number a study, the same for all methods, calibrates the truth to the trues. gap_nrmse and "
    "the references use the model's counts in the missing bins."
)

UNREADABLE = "unreadable"
"""The fingerprint of a study that cannot be read. No result is stored under it."""


@dataclass(frozen=True)
class Plan:
    """Some methods in some scenarios, on the first `patients` of a split, or on all of it."""

    registry: Registry
    choices: Sequence[Choice]
    scenarios: Sequence[Scenario]
    data: Dataset
    split: str = "test"
    patients: int | None = None
    sampling: Sampling = Sampling()  # noqa: RUF009
    _by_grid: dict[Geometry, dict[str, str]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.choices or not self.scenarios:
            raise InputError("a run needs at least one method and one scenario")
        if self.split not in ("test", "validation"):
            raise InputError(f"the split must be test or validation, not '{self.split}'")
        if self.data.recorded:
            object.__setattr__(self, "scenarios", list(map(in_3d, self.scenarios)))
            self._check_recorded()
        for choice in self.choices:
            if self.choice(choice.spec).method != choice.method:
                raise InputError(f"two different methods are named '{choice.spec}'")
        hashes: dict[str, str] = {}
        for scenario in self.scenarios:
            if hashes.setdefault(scenario.name, scenario.hash) != scenario.hash:
                raise InputError(f"two different scenarios are named '{scenario.name}'")

    def _check_recorded(self) -> None:
        """Refuse settings that would need another GATE simulation."""
        if self.sampling.draws > 1 or self.sampling.lesion_response:
            raise InputError(
                f"{self.data.name} was recorded once, so it has no other draws or inserted lesions"
            )
        check_one_recording(self.scenarios, self.data.scenario)

    @cached_property
    def studies(self) -> dict[str, str]:
        """The studies to score: each one's fingerprint, by id."""
        if not (studies := self._split_studies):
            cause = (
                ": it declares no split, so all are test patients. Put them in folders named "
                "validation and test, or give a manifest a split column"
            ) * bool(self.data.training_studies)
            cause += ". Try the other --split" * self.data.recorded
            raise InputError(f"{self.data.name} has no patient in its {self.split} split{cause}")
        return {s: self.fingerprint(s) for s in of_first_patients(studies, self.patients)}

    def choice(self, spec: str) -> Choice:
        return next(choice for choice in self.choices if choice.spec == spec)

    def scenario(self, name: str) -> Scenario:
        return next(scenario for scenario in self.scenarios if scenario.name == name)

    def applies(self, choice: Choice, scenario: Scenario) -> bool:
        """Whether a row belongs in a scenario's table. The ceiling is for noisy data only."""
        ceiling = choice.method is REFERENCES[-1]
        return not ceiling or (scenario.noisy and CEILING in self.registry.methods)

    def fingerprint(self, study: str, volume: Volume | None = None) -> str:
        """Return the study's current fingerprint.

        If the data set was given as an object, its code cannot be hashed, so hash `volume` too.
        """
        try:
            fingerprint = str(self.data.fingerprint(study))
        except Exception:  # the cause is reported when the study is loaded
            return UNREADABLE
        if volume is None or self._data_code is not None:
            return fingerprint
        return hash_values(fingerprint, _hash_volume(volume))

    def identity(self, choice: Choice, scenario: Scenario) -> dict[str, Any]:
        """Return the `Setup.identity` of a method in a scenario."""
        ceiling = choice.method is REFERENCES[-1]
        return {
            "protocol": PROTOCOL_VERSION,
            "name": choice.method.name,
            "version": str(choice.method.version),
            "options": dict(choice.options),
            **choice.hashes,
            **({CEILING: self.registry.code("methods", CEILING).hash} if ceiling else {}),
            "scenario": scenario.settings,
            "metrics": self._metric_versions,
            "data": self._data_code or "",
        }

    def run_of(self, choice: Choice, scenario: Scenario) -> Run:
        """Return the run of one method in one scenario, with no results yet."""
        method, card = choice.method, choice.card
        about = {
            "version": str(method.version),
            "summary": method.summary,
            "citation": method.citation,
            "training_data": card.all_data if card else method.training_data,
            "data_summary": self.data.summary,
            "data_citation": self.data.citation,
            **({"data_note": RECORDED_NOTE} if self.data.recorded else {}),
        }
        role = "reference" if method in REFERENCES else "baseline" if method.baseline else "method"
        names = choice.spec, label_in(scenario, choice), role, scenario.name, self.data.name
        seen = card.studies if card else {}
        patients, fingerprints = set(map(patient_of, seen)), set(seen.values())
        trained_on = {
            patient_of(study)
            for study, fingerprint in self.studies.items()
            if patient_of(study) in patients or fingerprint in fingerprints
        }
        return Run(
            Setup(*names, self.sampling, about, self.identity(choice, scenario)),
            self.split,
            len(self.studies) == len(self._split_studies),
            self._fingerprints(scenario.grid),
            sorted(trained_on),
        )

    def _fingerprints(self, geometry: Geometry) -> dict[str, str]:
        """Return `studies`. If the data's code has no hash, hash each one's voxels on the grid."""
        if self._data_code is None and geometry not in self._by_grid:
            self._by_grid[geometry] = found = dict.fromkeys(self.studies, UNREADABLE)
            for study in found:
                with suppress(Exception):  # the cause is reported when the study is scored
                    found[study] = self.fingerprint(study, self.data.load(study, geometry))
        return self._by_grid.get(geometry, self.studies)

    @cached_property
    def _split_studies(self) -> list[str]:
        try:
            return list(dict.fromkeys(self.data.studies(self.split)))
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"cannot list {self.data.name}: {describe(error)}") from error

    @cached_property
    def _data_code(self) -> str | None:
        """The hash of the code that loads the data: empty for sinobench's, None if unknown."""
        load, fingerprint = self.data.load, self.data.fingerprint
        for name, known in self.registry.datasets.items():
            if (known.load, known.fingerprint) == (load, fingerprint):
                return self.registry.code("datasets", name).hash
        return "" if top_module(load) == top_module(fingerprint) == "sinobench" else None

    @cached_property
    def _metric_versions(self) -> dict[str, str]:
        return {
            name: f"{metric.version} {self.registry.code('metrics', name).hash}"
            for name, metric in self.registry.metrics.items()
        }


def of_first_patients(studies: Sequence[str], patients: int | None) -> list[str]:
    """Keep the studies of the first few `patients`, or with None of all."""
    chosen = set(list(dict.fromkeys(map(patient_of, studies)))[:patients])
    return [study for study in studies if patient_of(study) in chosen]


def label_in(scenario: Scenario, choice: Choice) -> str:
    """Return a method's label, which says so if the scenario's data are rebinned for it."""
    if choice.volumetric or not scenario.binned():
        return choice.label
    plain = choice.label == choice.spec
    return f"{choice.spec} (rebinned)" if plain else f"{choice.label[:-1]}, rebinned)"


def with_baselines_and_references(choices: Sequence[Choice], registry: Registry) -> list[Choice]:
    """Put the baselines before the choices, and the references after them."""
    baselines = [name for name, method in registry.methods.items() if method.baseline]
    return [
        *registry.methods_named(baselines),
        *(choice for choice in choices if not (choice.storable and choice.spec in baselines)),
        *REFERENCE_CHOICES,
    ]


def _hash_volume(volume: Volume) -> str:
    arrays = volume.activity, volume.lesions, volume.attenuation
    voxels = [None if a is None else hashlib.sha256(a.tobytes()).hexdigest() for a in arrays]
    voxel_mm = list(map(float, volume.voxel_mm))
    return hash_values(voxels, volume.activity.shape, voxel_mm, volume.units)
