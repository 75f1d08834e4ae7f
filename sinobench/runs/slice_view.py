"""Some methods' reconstructions of one slice, exactly as a run scores it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from sinobench.acquisition.acquisition import Acquisition
from sinobench.acquisition.beds import Part, split_study
from sinobench.acquisition.simulation import Simulation
from sinobench.acquisition.subject import Subject
from sinobench.contract.dataset import Dataset, patient_of
from sinobench.contract.metric import Outcome
from sinobench.contract.scan import Scan
from sinobench.errors import InputError, MethodError, Unsupported
from sinobench.metrics.fidelity import psnr
from sinobench.plugin.apply import Reconstruction
from sinobench.plugin.choice import Choice
from sinobench.runs.draw import Draw
from sinobench.runs.lesions import lesion_labels
from sinobench.runs.plan import REFERENCE_CHOICES, label_in
from sinobench.scanners.scenario import Scenario


@dataclass(frozen=True, eq=False)
class Sinograms:
    """A slice's data as (views, bins), added up over any tilts, time bins and bed positions.

    Attributes:
        measured: The counts, zero where `mask` is False.
        expected: The true sinogram: the expected counts in every bin.
    """

    measured: np.ndarray
    mask: np.ndarray
    expected: np.ndarray


@dataclass(frozen=True, eq=False)
class MethodSlice:
    """One method's slice. Sinograms are (views, bins) and images (rows, columns).

    Attributes:
        rebinned: Whether the method was given rebinned data, and not the scenario's own.
        given: Those data.
        sinogram: The measured counts with the gap filled.
        coronal: In 3D, its image in the plane of `SliceView.coronal`.
        image_spread: If asked for, the standard deviation of the reconstructions of its samples.
    """

    label: str
    track: str
    psnr: float
    rebinned: bool
    given: Sinograms
    sinogram: np.ndarray
    image: np.ndarray
    coronal: np.ndarray | None
    image_spread: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Coronal:
    """One row of every slice of the bed positions that hold a slice, as (slices, columns).

    Attributes:
        slices: Their places in the volume.
        final: True where a run gives the same slice. Elsewhere a run adds another bed position.
    """

    row: int
    slice_mm: float
    slices: np.ndarray
    final: np.ndarray
    truth: np.ndarray
    body: np.ndarray
    lesions: np.ndarray
    full_image: np.ndarray


@dataclass(frozen=True, eq=False)
class SliceView(Sinograms):
    """The arrays behind `sinobench show`. Its sinograms are the scenario's own, not rebinned.

    Attributes:
        index: The slice's place in the volume, from 0 at the feet.
        full_image: The scenario's MLEM with no bin missing.
        lesions: True in the marked lesions.
        target: True in the largest of them or, with none, at the hottest pixel.
        focus: The row and the column of the target's hottest pixel.
        coronal: In 3D, the plane through the focus.
        failures: The error of each method that failed or declined.
    """

    study: str
    index: int
    scenario: Scenario
    units: str | None
    truth: np.ndarray
    body: np.ndarray
    lesions: np.ndarray
    target: np.ndarray
    focus: tuple[int, int]
    full_image: np.ndarray
    coronal: Coronal | None
    answers: list[MethodSlice]
    failures: list[InputError | MethodError | Unsupported]


@dataclass(eq=False)
class _SomeScans(Simulation):
    """A simulation of the `chosen` scans alone. All their slices count as scored."""

    chosen: list[Part] = field(kw_only=True)

    def parts(self, reach: float = 0) -> list[Part]:
        return self.chosen


def find_study(data: Dataset, name: str | None, split: str = "test") -> str:
    """Return the study with that id, or that patient's first, or with no name the first."""
    studies = data.studies(split)
    if not studies:
        raise InputError(f"{data.name} has no patient in its {split} split")
    for study in studies:
        if name in (None, study, patient_of(study)):
            return study
    some = ", ".join(studies[:3]) + ", ..." * (len(studies) > 3)
    raise InputError(f"{data.name} has no patient '{name}' in its {split} split, only {some}")


def view_slice(
    subject: Subject,
    scenario: Scenario,
    choices: Sequence[Choice],
    index: int | None = None,
    seed: int = 0,
    draw: int = 1,
    draws: int = 1,
    spread: bool = False,
) -> SliceView:
    """Reconstruct slice `index` (`typical_slice` by default) in a `draw`, counted from 1.

    Only the scans that hold it are computed: in 3D, its bed positions.
    """
    index = typical_slice(subject) if index is None else index
    if index not in subject.scored:
        nearest = min(subject.scored.tolist(), key=lambda scored: abs(scored - index))
        raise InputError(f"slice {index} of {subject.study} is not scored; {nearest} is nearest")
    if not 1 <= draw <= draws:
        raise InputError(f"draw must be from 1 to the number of draws, {draws}, not {draw}")

    one, reference = replace(subject, scored=np.array([index])), REFERENCE_CHOICES[0]
    target, focus = _target(one)
    row = focus[0] if scenario.length_mm else None
    groups: dict[float, list[Choice]] = {0: [reference]}
    for choice in choices:
        groups.setdefault(choice.reach(scenario), []).append(choice)

    answers, failures = {}, []
    for reach, group in groups.items():
        simulation = _scans_holding(one, scenario, reach, seed, draws)
        place = int(np.searchsorted(simulation.subject.scored, index))
        for choice, made in Draw(simulation, draw - 1).reconstruct(group):
            try:
                if isinstance(made, Exception):
                    raise made
                answers[choice] = _method_slice(choice, scenario, *made, place, row, spread)
            except (InputError, MethodError, Unsupported) as error:
                verb = "is unsupported" if isinstance(error, Unsupported) else "failed"
                failures.append(type(error)(f"{choice.spec} {verb} in {scenario.name}: {error}"))
    if (full := answers.get(reference)) is None:
        raise failures[0]
    return SliceView(
        **vars(full.given),
        study=subject.study,
        index=index,
        scenario=scenario,
        units=subject.volume.units,
        truth=one.truth[0].numpy(force=True),
        body=one.body[0].numpy(force=True),
        lesions=lesion_labels(one)[0] > 0,
        target=target,
        focus=focus,
        full_image=full.image,
        coronal=None if row is None else _coronal(one, row, full),
        answers=[answers[choice] for choice in choices if choice in answers],
        failures=failures,
    )


def typical_slice(subject: Subject) -> int:
    """The scored slice with the most lesion, or the middle one if there is none."""
    lesions, scored = subject.volume.lesions, subject.scored
    if lesions is not None and (areas := lesions.sum((1, 2))[scored]).any():
        return int(scored[areas.argmax()])
    return int(scored[len(scored) // 2])


def _scans_holding(
    one: Subject, scenario: Scenario, reach: float, seed: int, draws: int
) -> Simulation:
    """Simulate the scans that a subject's one scored slice needs, and keep all their slices."""
    parts = split_study(one, reach)
    slices, shares = _slices_of(parts)
    chosen = [Part(p.slices, p.weights / shares[p.slices - slices[0]], slices) for p in parts]
    if len(parts) == 1:  # nothing to join, so a method's samples are kept
        chosen = [replace(chosen[0], slices=slices)]
    return _SomeScans(replace(one, scored=slices), scenario, seed, draws, chosen=chosen)


def _slices_of(parts: Sequence[Part]) -> tuple[np.ndarray, np.ndarray]:
    """Return the slices of some adjacent scans, and each slice's summed weight over them."""
    slices, places = np.unique(np.concatenate([p.slices for p in parts]), return_inverse=True)
    return slices, np.bincount(places, np.concatenate([p.weights for p in parts]))


def _target(one: Subject) -> tuple[np.ndarray, tuple[int, int]]:
    """Return `SliceView.target` and `SliceView.focus`."""
    labels, truth = lesion_labels(one)[0], one.truth[0].numpy(force=True)
    largest = labels == np.bincount(labels[labels > 0], minlength=1).argmax()
    row, column = np.unravel_index(np.where(largest, truth, -1).argmax(), truth.shape)
    target = largest & (labels > 0)
    target[row, column] = True
    return target, (int(row), int(column))


def _coronal(one: Subject, row: int, full: MethodSlice) -> Coronal:
    assert full.coronal is not None
    slices, shares = _slices_of(split_study(one))
    final = np.isclose(shares, 1)
    truth, body = one.activity[slices, row].numpy(), one.outline(slices)[:, row].numpy()
    lesions = lesion_labels(replace(one, scored=slices))[:, row] > 0
    return Coronal(row, one.volume.voxel_mm[0], slices, final, truth, body, lesions, full.coronal)


def _method_slice(
    choice: Choice,
    scenario: Scenario,
    made: Reconstruction,
    acquisition: Acquisition,
    place: int,
    row: int | None,
    spread: bool,
) -> MethodSlice:
    """Take slice number `place` of a reconstruction, and its coronal plane at `row`, if any."""
    scan, label = acquisition.scan, label_in(scenario, choice)
    given = scan.sinogram, scan.mask, acquisition.expected
    fell_back = made.fallback is not None and bool(made.fallback[place])
    return MethodSlice(
        label + ", fell back" * fell_back,
        made.track,
        float(psnr(Outcome(made.image, made.sinogram, acquisition))[place]),
        label != choice.label,
        Sinograms(*(stack[place].numpy(force=True) for stack in given)),
        made.sinogram[place].numpy(force=True),
        made.image[place].numpy(force=True),
        None if row is None else made.image[:, row].numpy(force=True),
        _spread(made.samples, scan, place) if spread else None,
    )


def _spread(samples: object, scan: Scan, place: int) -> np.ndarray | None:
    """Return the standard deviation of the MLEM images of a slice's completed samples."""
    if samples is None:
        return None
    shape = scan.sinogram.shape
    if not isinstance(samples, torch.Tensor | np.ndarray) or samples.shape[1:] != shape:
        raise MethodError(f"its samples must be a tensor of shape (count, *{tuple(shape)})")
    fills = torch.as_tensor(samples)[:, place].detach().to(scan.sinogram)
    if not fills.isfinite().all():
        raise MethodError("its samples hold NaN or infinity")
    if len(fills) < 2:
        return None
    images = [scan[place].completed(fill[None]).mlem() for fill in fills]
    return torch.cat(images).std(0).numpy(force=True)
